"""What each command does, as functions and classes."""
