"""Refuse work that could not fit in memory, before anything is allocated."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from leastwise.core.errors import InputError

MAX_MATRIX_SIDE = 15_000
"""The side of the largest square matrix that is formed: 1.8 GB, and a fit needs a few."""

_SURELY_FITS = 2**28  # bytes


@cache
def total_memory() -> int:
    """Give the bytes of memory that the machine has, or its container allows."""
    import psutil

    memory = int(psutil.virtual_memory().total)
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            memory = min(memory, int(Path("/sys/fs/cgroup", name).read_text()))
    return memory


def check_memory(n_numbers: float, what: str, remedy: str) -> None:
    """Refuse a step that stores so many numbers. Its working copies need as much again."""
    needed = 2 * 8 * n_numbers
    if needed > _SURELY_FITS and needed > total_memory():
        raise InputError(
            f"{what} would need {needed / 1e9:,.1f} GB of memory, and the limit is this machine's "
            f"{total_memory() / 1e9:,.1f} GB. {remedy}"
        )


def check_matrix_size(size: int, what: str = "This method") -> None:
    """Refuse a square matrix that is too large to store or to factorise."""
    remedy = (
        "Use fewer columns or merge rare levels, or use the lasso or the elastic net, which have "
        "no such limit. On a sparse X, neither has ridge at a given alpha or tuned on folds."
    )
    if size > MAX_MATRIX_SIDE:
        raise InputError(
            f"{what} needs a {size:,} by {size:,} matrix, and the limit is {MAX_MATRIX_SIDE:,} a "
            f"side. {remedy}"
        )
    check_memory(size**2, what, remedy)
