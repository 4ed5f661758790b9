"""A sample of a stream's rows, from which each column's role is settled.

A row is chosen by a hash of its position, so the sample does not depend on the batches. The rows
with the wildest numbers are in it too, since those are what a random sample would miss.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from leastwise.core.types import Array, Indices, Vector
from leastwise.data.readers.sheet import Sheet, joined, numbers_of, sum_rows, take_rows
from leastwise.data.streams.batches import Batch, require_names
from leastwise.preparing.wild import MOST_WILD, distances

_MOST_ROWS, _LEAST_ROWS, _MOST_CELLS = 20_000, 2000, 2_000_000


def sample_size(n_columns: int) -> int:
    return int(np.clip(_MOST_CELLS // n_columns, _LEAST_ROWS, _MOST_ROWS))


class _Piece(NamedTuple):
    table: Sheet | pd.DataFrame
    where: str
    positions: Indices
    lots: Array
    """The rows with the least lots are chosen."""
    wildness: Vector

    def take(self, rows: Indices) -> "_Piece":
        table = take_rows(self.table, rows)
        return _Piece(table, self.where, self.positions[rows], self.lots[rows], self.wildness[rows])


@dataclass(frozen=True)
class Survey:
    pieces: list[_Piece]
    size: int
    n_rows: int
    sums: dict[int, str]
    """The rows of sums, by position, each with its name."""

    @classmethod
    def of(cls, names: list[str], batch: Batch) -> "Survey":
        require_names(batch, names)
        table = batch.table
        positions = batch.position + np.arange(len(batch))
        is_sum = np.zeros(len(batch), np.bool_)
        if isinstance(table, Sheet) and table.is_text:
            is_sum = sum_rows(table)
        wildness = np.zeros(len(batch))
        for numbers in numbers_of(table):
            if numbers is not None:
                wildness = np.maximum(wildness, distances(numbers))
        piece = _Piece(table, batch.where, positions, pd.util.hash_array(positions), wildness)
        sums = dict(zip(positions[is_sum].tolist(), map(str, table.index[is_sum]), strict=True))
        piece = piece.take(np.flatnonzero(~is_sum)) if sums else piece
        return cls([piece], sample_size(len(names)), len(piece.lots), sums)._trimmed(1.0)

    def merge(self, other: "Survey") -> "Survey":
        both = [*self.pieces, *other.pieces], self.size, self.n_rows + other.n_rows
        return Survey(*both, self.sums | other.sums)._trimmed(0.5)

    def _trimmed(self, share: float) -> "Survey":
        """Let go of the rows that cannot be chosen, in each piece that needs under some share."""
        if self.is_whole:
            return self
        lots = np.sort(np.concatenate([piece.lots for piece in self.pieces]))
        wildness = np.sort(np.concatenate([piece.wildness for piece in self.pieces]))
        last = lots[self.size - 1]
        least = wildness[-int(MOST_WILD * self.size)]
        pieces = []
        for piece in self.pieces:
            chosen = (piece.lots <= last) | ((piece.wildness >= least) & (piece.wildness > 0))
            if chosen.any():
                pieces.append(
                    piece.take(np.flatnonzero(chosen)) if chosen.mean() < share else piece
                )
        return Survey(pieces, self.size, self.n_rows, self.sums)

    @property
    def is_whole(self) -> bool:
        return self.n_rows <= self.size

    def batches(self) -> tuple[list[Batch], Indices]:
        """Give the chosen rows in their order, and their positions."""
        pieces = sorted(self._trimmed(1.0).pieces, key=lambda piece: piece.positions[:1].tolist())
        positions = np.concatenate([piece.positions for piece in pieces])
        return [Batch(piece.table, piece.where) for piece in pieces], positions


def as_one_table(batches: list[Batch]) -> Sheet | pd.DataFrame:
    """Join some batches. If they are from several files, each row is named with its file."""
    tables = [batch.table for batch in batches]
    if len({batch.where for batch in batches}) > 1:
        for k, batch in enumerate(batches):
            if isinstance(batch.table, Sheet):
                index = pd.Index([f"{row} of {batch.where}" for row in batch.table.index])
                tables[k] = replace(batch.table, index=index)
    return joined(tables)
