"""Detection metrics under the protocols of the aerial benchmarks."""

from .metric import AerialMetric

__all__ = ['AerialMetric']
