"""Drawing primitives and plots."""
