"""A thread-parallel map that survives invalid items."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import cv2

from firenet_tf.errors import InputError, UnusableImageError

MAX_DEFAULT_THREADS = 4
MAX_THREADS = 64
_ALLOCATION_FAILURE = re.compile(r"Insufficient memory|bad.alloc", re.IGNORECASE)
"""OpenCV raises `cv2.error` for every failure, and only its message identifies a C++ `bad_alloc`."""


def get_default_thread_count() -> int:
    """Return the number of CPU cores available to this process, up to `MAX_DEFAULT_THREADS`."""
    return min(os.process_cpu_count() or 1, MAX_DEFAULT_THREADS)


def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[tuple[Item, Result | InputError]]:
    """Yield each of `items`, in order, with `function(item)` or the `InputError` that it raised.

    Running out of memory gives an `UnusableImageError`. At most 2 × `threads` results are buffered.
    """

    def process_item(item: Item) -> tuple[Item, Result | InputError]:
        try:
            return item, function(item)
        except InputError as error:
            return item, type(error)(str(error))  # A copy, since the traceback would keep the image alive.
        except (MemoryError, cv2.error) as error:
            if isinstance(error, cv2.error) and not _ALLOCATION_FAILURE.search(str(error)):
                raise
            return item, UnusableImageError("there is not enough memory for an image of this size")

    with ThreadPoolExecutor(threads) as executor:
        yield from executor.map(process_item, items, buffersize=2 * threads)
