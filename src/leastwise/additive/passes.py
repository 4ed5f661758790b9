"""The sums over rows that an additive fit needs. All come from the rows' places on the axes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import combinations, pairwise
from operator import add
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from leastwise.additive import kernels
from leastwise.additive.axes import Axis
from leastwise.additive.layout import Layout, side_of
from leastwise.additive.survey import Survey
from leastwise.core.families.base import Family
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.threads import checkpoint, parallel_map, spans
from leastwise.core.types import Array, Indices, Matrix, Vector
from leastwise.solvers.shrinkage.equations import CrossProducts

_CHUNK = 1536  # rows, whose features then stay in the cache
_MOST_KEPT = 10_000_000  # places. More are found again in each pass, to spare the memory
_MOST_EXACT = 4_000_000  # entries of a large factor's coupling. More are kept in float32
_MOST_SHARES = 4
_LONGEST_STEP = 20.0
"""The furthest that one row may ask its score to move. A row that is predicted very badly has
almost no curvature, and would otherwise make the quadratic useless."""


class Chunk(NamedTuple):
    """Some rows. See `kernels` for their places."""

    nodes: Array
    fraction: Matrix
    plain: Matrix
    """A 1 and the standardised plain columns, for each row."""
    y: Vector
    weights: Vector
    offset: Vector

    def some(self, at: slice) -> "Chunk":
        places = (np.ascontiguousarray(each[:, at]) for each in self[:2])
        return Chunk._make([*places, *(each[at] for each in self[2:])])


def _chunk(survey: Survey, rows: Rows, at: slice) -> Chunk:
    checkpoint()
    some = rows.subset(rows.index[at])
    inputs = survey.reader(some)
    index = np.zeros((len(survey.axes), len(some)), np.int32)
    fraction = np.zeros(index.shape)
    for a, axis in enumerate(survey.axes):
        if axis.kind == "groups":
            index[a] = np.asarray(some.clusters)[some.index]
        else:
            axis.locate(inputs[axis.source], index[a], fraction[a])
    plain = np.ones((len(some), 1 + len(survey.plain.sources)))
    plain[:, 1:] = (inputs[survey.plain.sources].T - survey.plain.means) / survey.plain.scales
    return Chunk(index, fraction, plain, some.y.astype(np.float64), some.weights, some.offset)


class Chunks(Sequence[Chunk]):
    """The chunks of a batch, each made when it is wanted."""

    def __init__(self, survey: Survey, rows: Rows) -> None:
        self._make = partial(_chunk, survey, rows)
        size = _CHUNK if len(rows) < 100 * _CHUNK else 4 * _CHUNK
        self._spans = spans(len(rows), -(-len(rows) // size))

    def __len__(self) -> int:
        return len(self._spans)

    def __getitem__(self, k: Any) -> Any:
        return self._make(self._spans[k])


class Passes:
    """Runs a task on the chunks of each batch, and adds up what it gives."""

    def __init__(self, rows: DataSource, survey: Survey) -> None:
        self._rows = rows
        self._survey = survey
        self._kept: list[Chunk] | None = None
        if rows.in_memory and len(rows) * (survey.reader.n_inputs + 1) <= _MOST_KEPT:
            self._kept = list(Chunks(survey, rows.batch))

    def total(self, task: Callable[[Sequence[Chunk]], Any]) -> Any:
        if self._kept is not None:
            return task(self._kept)
        return self._rows.map_reduce(partial(_on_batch, task, self._survey))


def _on_batch(task: Callable[[Sequence[Chunk]], Any], survey: Survey, rows: Rows) -> Any:
    return task(Chunks(survey, rows))


def shared_out(chunks: Sequence[Chunk], least: int) -> list[Iterator[Chunk]]:
    """Cut chunks into runs for threads, of `least` or more. The cuts ignore their number."""
    runs = spans(len(chunks), min(_MOST_SHARES, len(chunks) // least))
    return [(chunks[k] for k in range(run.start, run.stop)) for run in runs]


class Derivatives(NamedTuple):
    """Of the loss by each score (row) of each row of data (column), with the weights."""

    loss: float
    gradients: Matrix
    """They point downhill."""
    curvatures: Matrix


class Point:
    """Some coefficients, with a row for each score, as a function of chunks."""

    def __init__(self, layout: Layout, family: Family, coef: Matrix) -> None:
        self.layout = layout
        self.family = family
        self._plain = coef[:, layout.plain]
        self._tables = [layout.tables(each) for each in coef]

    def scores(self, chunk: Chunk) -> Matrix:
        scores: Matrix = self._plain @ chunk.plain.T + chunk.offset
        for tables, row in zip(self._tables, scores, strict=True):
            kernels.look_up(chunk.nodes, chunk.fraction, self.layout.plan, tables, row)
        return scores

    def curvatures(self, chunk: Chunk, score: int) -> Vector:
        if self.family.is_quadratic:
            return chunk.weights
        return np.asarray(self.derivatives(chunk).curvatures[score])

    def derivatives(self, chunk: Chunk) -> Derivatives:
        """Several classes have curvatures of their own, which stand in for their joint Hessian."""
        family = self.family
        scores = self.scores(chunk)
        expected = None if family.is_canonical else family.information(scores[0])[None]
        curvatures = np.empty(scores.shape)
        loss = family.evaluate(chunk.y, chunk.weights, scores, curvatures)[0, 0]
        if (m := len(scores)) > 1:
            curvatures *= (1 - curvatures) * m / (m - 1)
        curvatures = curvatures if expected is None else expected
        curvatures = (curvatures + 1e-100) * chunk.weights
        if not family.is_quadratic:
            np.maximum(curvatures, np.abs(scores) / _LONGEST_STEP, out=curvatures)
        return Derivatives(float(loss), scores, curvatures)


@dataclass(frozen=True)
class Slopes:
    """The loss and its gradient at a point, with the sums that give the dispersion."""

    loss: float
    gradient: Matrix
    pearson: float
    curvature: float
    squares: Vector
    """The sum of the squared gradients, where weights count repeats and where they do not."""
    weighted_curvature: float

    def __add__(self, other: "Slopes") -> "Slopes":
        return Slopes(*(mine + vars(other)[name] for name, mine in vars(self).items()))


def slopes(point: Point, chunks: Sequence[Chunk]) -> Slopes:
    layout = point.layout

    def of_run(run: Iterator[Chunk]) -> Slopes:
        tables = np.zeros((point.family.n_scores, layout.n_cells))
        plain = np.zeros((len(tables), layout.plain.stop - layout.plain.start))
        sums = np.zeros(6)
        for chunk in run:
            loss, gradients, curvatures = point.derivatives(chunk)
            for row, table in zip(gradients, tables, strict=True):
                kernels.tabulate(chunk.nodes, chunk.fraction, layout.plan, row, table)
            plain += gradients @ chunk.plain
            squares = gradients**2
            sums[:3] += loss, np.sum(squares / curvatures), curvatures.sum()
            sums[3:5] += np.sum(squares / chunk.weights), squares.sum()
            sums[5] += np.sum(curvatures @ chunk.weights)
        gradient = np.array([layout.gradient(table) for table in tables])
        gradient[:, layout.plain] = plain
        return Slopes(sums[0], gradient, sums[1], sums[2], sums[3:5], sums[5])

    found: Slopes = reduce(add, parallel_map(of_run, shared_out(chunks, 8)))
    return found


class Sides:
    """The features that some axes have in pairs, side by side."""

    def __init__(self, axes: list[Axis], chosen: Iterable[int]) -> None:
        self._values = {a: side_of(axes[a]).values for a in chosen}
        starts = np.cumsum([0, *(each.shape[1] for each in self._values.values())]).tolist()
        self.size = starts[-1]
        self.places = dict(zip(self._values, map(slice, starts, starts[1:]), strict=False))

    def __call__(self, chunk: Chunk) -> Matrix:
        out = np.empty((len(chunk.y), self.size))
        for a, values in self._values.items():
            kernels.interpolate(
                chunk.nodes[a], chunk.fraction[a], values, self.places[a].start, out
            )
        return out


class CoreColumns:
    """The columns of the core, spelt out for a chunk."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._sides = Sides(layout.axes, sorted({a for pair in layout.pairs for a in pair}))
        runs = [self._sides.places[a] for pair in layout.pairs for a in pair]
        self._plan = np.array([(run.start, run.stop) for run in runs], np.intp).reshape(-1, 4)

    def __call__(self, chunk: Chunk, with_axes: bool) -> Matrix:
        """Without the features of the axes, it starts at the intercept."""
        layout = self._layout
        start = layout.intercept * with_axes
        out = np.empty((len(chunk.y), layout.core_size - layout.intercept + start))
        for a, values in zip(layout.small, layout.features, strict=True) if with_axes else ():
            kernels.interpolate(
                chunk.nodes[a], chunk.fraction[a], values, layout.of_axis(a).start, out
            )
        out[:, start : start + chunk.plain.shape[1]] = chunk.plain
        kernels.multiply(self._sides(chunk), self._plan, start + chunk.plain.shape[1], out)
        return out


def cross_products(point: Point, score: int, chunks: Sequence[Chunk]) -> CrossProducts:
    """Give the Hessian by one score's coefficients."""
    layout = point.layout
    columns = CoreColumns(layout)

    curvatures = partial(point.curvatures, score=score)
    tasks: list[Callable[[], Any]] = [
        partial(_of_large_factors, layout, columns, curvatures, chunks)
    ]
    tasks += [partial(_by_nodes, layout, columns, curvatures, run) for run in shared_out(chunks, 4)]
    large, *sums = parallel_map(lambda task: task(), tasks)
    totals = (reduce(add, each) for each in zip(*sums, strict=True))
    return CrossProducts(_core(layout, *totals), *large)


def _by_nodes(
    layout: Layout, columns: CoreColumns, curvatures: Callable[[Chunk], Vector],
    chunks: Iterable[Chunk],
) -> tuple[Matrix, Matrix, Matrix]:  # fmt: skip
    """Give the products among the axes' nodes, of those with the other columns, and among these.

    Two axes meet in a table of their nodes, so their features are never spelt out by row.
    """
    starts: Indices = np.cumsum([0, *map(len, layout.features)])
    width = starts[-1]
    first, second = np.triu_indices(len(layout.small))
    small = np.array(layout.small, np.intp)
    corners = starts[first] * width + starts[second]
    plan = np.column_stack([small[first], small[second], corners, np.full(len(first), width)])
    n_others = layout.core_size - layout.intercept
    among_nodes = np.zeros((width, width))
    by_node = np.zeros((width, n_others))
    among_others = np.zeros((n_others, n_others))
    for chunk in chunks:
        weights = curvatures(chunk)
        kernels.tabulate(chunk.nodes, chunk.fraction, plan, weights, among_nodes.reshape(-1))
        roots = np.sqrt(weights)
        dense = columns(chunk, False)
        dense *= roots[:, None]
        among_others += dense.T @ dense
        for a, start in zip(layout.small, starts, strict=False):
            kernels.gather(chunk.nodes[a], chunk.fraction[a], roots, dense, by_node[start:])
    return among_nodes, by_node, among_others


def _core(layout: Layout, among_nodes: Matrix, by_node: Matrix, among_others: Matrix) -> Matrix:
    """Turn products of nodes into those of features."""
    split = layout.intercept
    nodes = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, layout.features)]))]
    by_axis = list(zip(map(layout.of_axis, layout.small), nodes, layout.features, strict=True))
    core = np.empty((layout.core_size, layout.core_size))
    half = np.empty((split, len(among_nodes)))
    for at, among, features in by_axis:
        half[at, among.start :] = features.T @ among_nodes[among, among.start :]
        core[at, split:] = features.T @ by_node[among]
    for at, among, features in by_axis:
        core[: at.stop, at] = half[: at.stop, among] @ features
        core[at, : at.start] = core[: at.start, at].T
    core[split:, :split] = core[:split, split:].T
    core[split:, split:] = among_others
    return core


def _of_large_factors(
    layout: Layout, columns: CoreColumns, curvatures: Callable[[Chunk], Vector],
    chunks: Iterable[Chunk],
) -> tuple[list[Vector], list[Array], dict[tuple[int, int], Any]]:  # fmt: skip
    if not layout.large:
        return [], [], {}
    counts = [len(layout.axes[a].nodes) + 1 for a in layout.large]
    couplings = [
        np.zeros(
            (count, layout.core_size), "f8" if count * layout.core_size < _MOST_EXACT else "f4"
        )
        for count in counts
    ]
    widths = [each.shape[1] for each in layout.features]
    starts = np.cumsum([0, *(each.size for each in layout.features)])[:-1]
    plan = np.array([layout.small, starts, widths], np.intp).T.copy()
    features = np.concatenate([np.empty(0), *map(np.ravel, layout.features)])
    tables = [features.astype(coupling.dtype) for coupling in couplings]
    diagonals = [np.zeros(count) for count in counts]
    crossed = []
    for chunk in chunks:
        weights = curvatures(chunk)
        dense = columns(chunk, False)
        for k, levels in enumerate(chunk.nodes[a] for a in layout.large):
            np.add.at(diagonals[k], levels, weights)
            kernels.couple(
                levels, weights, chunk.nodes, chunk.fraction, plan, tables[k], dense, couplings[k]
            )
        if len(counts) > 1:
            crossed.append((weights, chunk.nodes[list(layout.large)]))
    crossings = {}
    if crossed:
        weights, codes = map(np.hstack, zip(*crossed, strict=True))
        for j, k in combinations(range(len(counts)), 2):
            table = sp.csr_array((weights, (codes[j], codes[k])), (counts[j], counts[k]))
            crossings[j, k] = table[:-1, :-1]
    return [each[:-1] for each in diagonals], [each[:-1] for each in couplings], crossings
