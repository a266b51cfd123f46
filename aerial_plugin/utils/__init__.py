"""Errors, paths, optional imports and process settings."""
