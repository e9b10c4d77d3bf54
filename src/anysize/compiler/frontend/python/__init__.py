"""Python functions to the IR. `binder.Binder` is the way in."""
