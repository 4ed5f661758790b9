"""How kernels are compiled.

Numba's disk cache notices edits to a kernel's own file only, so a kernel and the compiled
subroutines that it calls share a file. Only the files in `_SHARED` are added to that.
"""

import hashlib
import importlib
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise. Infinities keep their meaning: bounds use them.
_REORDER = {"reassoc", "contract", "nsz"}

# The first kernel would import the rest of Numba. Here that happens while the collector is paused.
cpu_target.target_context.refresh()


_SHARED = "jit", "simd", "blas", "anderson"
_SHARED_SOURCE = hashlib.sha256(
    b"".join(Path(__file__).with_stem(name).read_bytes() for name in _SHARED)
).hexdigest()
_DAMAGE = OSError, EOFError, pickle.UnpicklingError, ValueError


Loaded = tuple[str, str, Any]
"""A kernel's module, its name and its signature."""
_watcher: ContextVar[tuple[Callable[[str], None], list[Loaded]]] = ContextVar("watcher")


@contextmanager
def watching(before_compiling: Callable[[str], None]) -> Iterator[list[Loaded]]:
    """List the kernels that are loaded or compiled. Tell of a module that is to be compiled."""
    loaded: list[Loaded] = []
    token = _watcher.set((before_compiling, loaded))
    try:
        yield loaded
    finally:
        _watcher.reset(token)


def load(loaded: Loaded) -> None:
    module, name, signature = loaded
    found = getattr(importlib.import_module(module), name)
    if not found.targetoptions.get("no_cpython_wrapper"):  # its callers have it built in
        found.compile(signature)


class _KernelCache(FunctionCache):
    """A cache that knows of the code which all kernels share, and whose faults cost a compile."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), _SHARED_SOURCE

    def load_overload(self, signature: Any, context: Any) -> Any:
        found = None
        with self._emptied_on_damage():
            found = super().load_overload(signature, context)
        if watcher := _watcher.get(None):
            before_compiling, loaded = watcher
            if found is None:
                before_compiling(self._py_func.__module__)
            loaded.append((self._py_func.__module__, self._py_func.__name__, signature))
        return found

    def save_overload(self, signature: Any, data: Any) -> None:
        with self._emptied_on_damage():
            super().save_overload(signature, data)

    @contextmanager
    def _emptied_on_damage(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE:
            with suppress(OSError):
                self.flush()


def _compile(function: Function, **options: Any) -> Function:
    usual = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "no_rewrites": True}
    compiled = numba.njit(**usual | options)(function)
    if not numba.config.DISABLE_JIT:
        # Numba would compile a kernel again for each constant, such as 0, that another passes it.
        for_call = compiled.get_call_template
        compiled.get_call_template = lambda args, kws: for_call(
            tuple(map(numba.types.unliteral, args)), kws
        )
        with suppress(RuntimeError):  # no folder can be written, so each process compiles
            compiled._cache = _KernelCache(function)
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls. It may not allocate, and so compiles sooner."""
    return _compile(function, fastmath=_REORDER, _nrt=False)


def allocating_kernel(function: Function) -> Function:
    """Compile a loop that Python calls, and that makes arrays of its own."""
    return _compile(function, fastmath=_REORDER)


def passable_kernel(function: Function) -> Function:
    """Compile an allocating kernel that can also be handed to another, through `pointer`."""
    return _compile(function, fastmath=_REORDER, no_cfunc_wrapper=False)


class _Pointer(numba.types.WrapperAddressProtocol):
    def __init__(self, function: Any, signature: Any) -> None:
        function.compile(signature.args)
        found = function.overloads[signature.args]
        self._address = found.library.get_pointer_to_function(found.fndesc.llvm_cfunc_wrapper_name)
        self._numba_type_ = numba.types.FunctionType(signature)

    def __wrapper_address__(self) -> Any:
        return self._address

    def signature(self) -> Any:
        return self._numba_type_.signature


@cache
def pointer(function: Any, signature: Any) -> Any:
    """Give a kernel as an argument for another, which is compiled once whichever it is given."""
    return function if numba.config.DISABLE_JIT else _Pointer(function, signature)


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
