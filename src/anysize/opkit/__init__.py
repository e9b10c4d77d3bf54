"""What ops are written with."""
