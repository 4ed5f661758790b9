"""How kernels are compiled.

Numba's disk cache notices edits to a kernel's own file only, so a kernel and the compiled
subroutines that it calls share a file.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.registry import cpu_target

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise. Infinities keep their meaning: bounds use them.
_REORDER = {"reassoc", "contract", "nsz"}

FIRST: Any = np.intp(0)
"""A 0 to pass between kernels. Numba would compile the callee again for a literal one."""

# The first kernel would import the rest of Numba. Here that happens while the collector is paused.
cpu_target.target_context.refresh()


def _compile(function: Function, **options: Any) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(
        function
    )
    if not numba.config.DISABLE_JIT:
        with suppress(RuntimeError):  # no folder can be written, so each process compiles
            compiled.enable_caching()
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls. It may not allocate, and so compiles sooner."""
    return _compile(function, fastmath=_REORDER, _nrt=False)


def allocating_kernel(function: Function) -> Function:
    """Compile a loop that Python calls, and that makes arrays of its own."""
    return _compile(function, fastmath=_REORDER)


def subroutine(function: Function) -> Function:
    """Compile a loop that only kernels call. Leaving out Python's entry halves the compile time."""
    return _compile(function, fastmath=_REORDER, no_cpython_wrapper=True, _nrt=False)


def inlined(function: Function) -> Function:
    """Compile a subroutine into its caller, where it is too brief to repay a call."""
    return _compile(
        function, fastmath=_REORDER, no_cpython_wrapper=True, _nrt=False, forceinline=True
    )


def exact_kernel(function: Function) -> Function:
    """Compile a loop whose every rounding must happen as written."""
    return _compile(function)
