"""Detectors that wrap other detectors."""

from .horizontal import HorizontalBoxDetector

__all__ = ['HorizontalBoxDetector']
