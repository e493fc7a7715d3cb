"""The compiler settings that all kernels share."""

from collections.abc import Callable
from typing import Any

from numba import njit

# Sums may be reordered so that loops vectorise. Infinities keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "nnan", "arcp"},
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, and keep the machine code on disk where that is possible."""
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # A read-only install with no writable home has no cache folder.
        return njit(**_OPTIONS)(function)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call, inlined into them."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
