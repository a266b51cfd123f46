"""The values that pass between packages. Nothing here imports torch."""
