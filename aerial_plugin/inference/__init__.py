"""Model loading, inference modes, runtimes, input sources and result writers."""

from .drawing import draw_detections, draw_stages

__all__ = ['draw_detections', 'draw_stages']
