"""What ``aerial check-data`` shows of a data set."""

from .contact_sheet import write_contact_sheet
from .dataset_statistics import DatasetStatistics

__all__ = ['DatasetStatistics', 'write_contact_sheet']
