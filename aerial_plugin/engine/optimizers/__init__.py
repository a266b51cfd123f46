"""The optimizer and its mixed-precision wrapper."""
