"""The typed intermediate form that both front ends produce and every later step reads."""
