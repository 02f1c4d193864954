"""Returns freed memory to the system."""

import contextlib
import ctypes


def release_free_heap() -> None:
    """glibc keeps the holes that large freed blocks leave between small ones.

    Other C libraries have no such call.
    """
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
