"""The way from a request to its report, and the launches that are deferred, repeated, reduced or tuned."""
