"""Process-wide settings of glibc's memory allocator, for work on the CPU."""

from __future__ import annotations

import ctypes
import os
import platform

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def reuse_freed_memory() -> None:
    """Make glibc retain up to 1 GiB of freed memory, unless ``MALLOC_TRIM*`` or ``MALLOC_MMAP*`` is set.

    By default glibc returns each step's feature maps to the kernel, and the resulting page faults can take longer than
    the convolutions.
    """
    is_configured = any(name.startswith(('MALLOC_TRIM', 'MALLOC_MMAP')) for name in os.environ)
    if platform.libc_ver()[0] == 'glibc' and not is_configured:
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def release_freed_memory() -> None:
    """Return freed memory to the kernel, including the fragments that accumulating small allocations pin."""
    if platform.libc_ver()[0] == 'glibc':
        ctypes.CDLL(None).malloc_trim(0)
