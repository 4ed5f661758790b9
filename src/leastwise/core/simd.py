"""Explicit vector instructions, for a loop that must fetch its next input while it works.

LLVM will not vectorise a loop that prefetches. A *pack* is 32 bytes of one row of a matrix, and
LLVM fits it to any processor. Each function's body says what it means, and runs when compilation
is off.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

from leastwise.core.jit import Function
from leastwise.core.types import Array

PACK_BYTES = 32
_INT = ir.IntType(32)


def padded(length: int) -> int:
    """Round a row's length up to whole packs, in either precision."""
    return -(-length // 8) * 8


def aligned_zeros(shape: tuple[int, int], dtype: Any) -> Array:
    """Give a matrix that starts on a cache line, so that no pack of a padded row straddles two."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    matrix: Array = memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
    return matrix


class _Pack(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = 8 * PACK_BYTES // dtype.bitwidth
        super().__init__(f"Pack({dtype})")


@register_model(_Pack)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pack: _Pack) -> None:
        element = manager.lookup(pack.dtype).get_value_type()
        super().__init__(manager, pack, ir.VectorType(element, pack.count))


def _compiled_as(typer: Callable[..., Any]) -> Callable[[Function], Function]:
    return lambda function: function if numba.config.DISABLE_JIT else intrinsic(typer)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    (matrix, row, at, *_) = arguments
    array = context.make_array(kind)(context, builder, matrix)
    pack = _Pack(kind.dtype)
    if context.enable_boundscheck:
        last = builder.add(at, at.type(pack.count - 1))
        cgutils.get_item_pointer(context, builder, kind, array, [row, last], boundscheck=True)
    first = cgutils.get_item_pointer(context, builder, kind, array, [row, at])
    return builder.bitcast(first, context.get_value_type(pack).as_pointer())


def _call(builder: Any, name: str, result: Any, arguments: list[Any], **flags: Any) -> Any:
    shape = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, shape, name)
    return builder.call(function, arguments, **flags)


def _load(_: Any, A: Any, row: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _Pack(A.dtype)(A, types.intp, types.intp), emit


@_compiled_as(_load)
def load(A: Array, row: int, at: int) -> Array:
    return A[row, at : at + PACK_BYTES // A.itemsize].copy()


def _store(_: Any, A: Any, row: Any, at: Any, pack: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=4)

    return types.void(A, types.intp, types.intp, pack), emit


@_compiled_as(_store)
def store(A: Array, row: int, at: int, pack: Array) -> None:
    A[row, at : at + len(pack)] = pack


def _prefetch(_: Any, A: Any, row: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        to_read = _INT(0)
        second_level = _INT(2)
        data = _INT(1)
        request = [builder.bitcast(address, cgutils.voidptr_t), to_read, second_level, data]
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), request)

    return types.void(A, types.intp, types.intp), emit


@_compiled_as(_prefetch)
def prefetch(A: Array, row: int, at: int) -> None:
    """Start to bring a pack into the cache."""


def _repeat(_: Any, A: Any, value: Any) -> Any:
    pack = _Pack(A.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        blank = context.get_value_type(pack)(ir.Undefined)
        first = builder.insert_element(blank, arguments[1], _INT(0))
        return builder.shuffle_vector(first, blank, ir.VectorType(_INT, pack.count)(None))

    return pack(A, A.dtype), emit


@_compiled_as(_repeat)
def repeat(A: Array, value: float) -> Array:
    """Fill a pack of A's precision."""
    return np.full(PACK_BYTES // A.itemsize, value, A.dtype)


def _multiply_add(_: Any, x: Any, y: Any, z: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.fmul(*arguments[:2], flags=["contract"])
        return builder.fadd(product, arguments[2], flags=["contract"])

    return z(x, y, z), emit


@_compiled_as(_multiply_add)
def multiply_add(x: Array, y: Array, z: Array) -> Array:
    return np.asarray(x * y + z)


def _add_up(_: Any, pack: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = context.get_value_type(pack.dtype)
        name = f"llvm.vector.reduce.fadd.v{pack.count}f{pack.dtype.bitwidth}"
        return _call(builder, name, element, [element(-0.0), arguments[0]], fastmath=["reassoc"])

    return pack.dtype(pack), emit


@_compiled_as(_add_up)
def add_up(pack: Array) -> float:
    return float(pack.sum())
