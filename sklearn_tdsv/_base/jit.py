"""The compiler settings that all kernels share."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import config, njit
from numba.core.caching import FunctionCache
from numba.core.registry import CPUDispatcher

# Sums may be reordered so that loops vectorise. Infinities keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "nnan", "arcp"},
    "no_cfunc_wrapper": True,
}


class _ForgivingCache(FunctionCache):
    """A cache only saves time, so no fault of its files may stop the work."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling damaged bytes can raise anything.
            with suppress(OSError):
                self.flush()  # The next save then replaces them.
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


class _Kernel(CPUDispatcher):
    def enable_caching(self) -> None:
        with suppress(RuntimeError):  # A read-only install with no writable home has no folder.
            self._cache = _ForgivingCache(self.py_func)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, and keep the machine code on disk where that is possible."""
    if config.DISABLE_JIT:
        return function
    compiled = _Kernel(function, targetoptions={"nopython": True, **_OPTIONS})
    compiled.enable_caching()
    return compiled


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call, inlined into them."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
