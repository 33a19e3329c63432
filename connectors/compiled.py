"""How the loops that scan text are compiled and cached."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh32_hexdigest

Function = TypeVar("Function", bound=Callable[..., Any])
Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
# numba checks only a scanner's own file before it trusts its cache.
_SHARED_CODE = xxh32_hexdigest(Path(__file__).with_name("digits.py").read_bytes())


def scanner(function: Function) -> Function:
    function.__qualname__ += f"_{_SHARED_CODE}"
    compiled = numba.njit(function, **_OPTIONS)
    with suppress(RuntimeError):  # No folder is writable: compile in every process.
        compiled.enable_caching()
    return cast(Function, compiled)


def part(function: Function) -> Function:
    """Only a scanner can call it."""
    return cast(Function, numba.njit(function, **_OPTIONS, forceinline=True, no_cpython_wrapper=True))


@part
def byte_at(data: Bytes, at: int) -> int:
    """Without numba's check for a negative index, which is a large share of a loop over bytes."""
    return int(np.int64(data[np.uint64(at)]))


@part
def append(out: Bytes, size: int, data: Bytes, start: int, stop: int, mark: int) -> int:
    """Add some bytes and a mark after them. Returns the new size."""
    for at in range(start, stop):
        out[np.uint64(size + at - start)] = byte_at(data, at)
    out[size + stop - start] = mark
    return size + stop - start + 1
