"""From the coefficients of features to terms that can be read: slopes, levels and products."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from leastwise.additive.axes import Axis
from leastwise.additive.layout import Block, Layout, side_of
from leastwise.additive.survey import lone_variables
from leastwise.core.terms import Term
from leastwise.core.types import AnyMatrix, Indices, Matrix, Vector
from leastwise.data.columns import rounding
from leastwise.data.encoding.basis import Labels, Main, Pair, Part, Pieces
from leastwise.data.formulas.date_parts import label_names
from leastwise.inputs.problem import Problem


class Assembled(NamedTuple):
    """One term of the model."""

    term: Term
    part: Part
    kind: str
    inputs: list[int]
    blocks: list[Block]
    features: slice
    """Where the coefficients of its blocks are."""
    loading: AnyMatrix
    """It turns those into what the term adds to the intercept (first row), and its coefficients."""
    values: Matrix
    """The same for the fit's coefficients, with a column for each score."""

    @property
    def knots(self) -> Vector:
        """The ends of a number's pieces."""
        assert isinstance(self.part, Main)
        return np.append(self.part.pieces.lows, self.part.pieces.highs[-1])


class Assembly:
    """Gives a fit's terms in the design's own columns. `coef` has a row for each score."""

    def __init__(self, problem: Problem, layout: Layout, coef: Matrix, is_log: bool) -> None:
        self._layout = layout
        self._coef = coef
        self._is_log = is_log
        self._sizes = problem.terms.sizes
        self._starts = self._sizes.cumsum() - self._sizes
        self._names = problem.terms.names
        self._column_names = problem.terms.column_names
        self._variables = lone_variables(problem.encoder)

    def terms(self, with_unused: bool) -> list[Assembled]:
        """Give the inputs in their order, and then the labels and the pairs that are in use."""
        layout = self._layout
        is_used = np.logical_or.reduceat(self._coef.any(axis=0), layout.blocks.starts[:-1])
        used = [block for block, flag in zip(layout.places, is_used, strict=True) if flag]
        mains: dict[int, Assembled] = {}
        others = []
        for block in used:
            axis = layout.axes[block.axes[0]] if block.axes else None
            if axis is None and block.kind != "intercept":
                mains[block.term] = self._plain(block)
            elif axis is None or axis.kind == "groups":
                continue
            elif block.kind == "pair":
                others.append(self._pair(block))
            elif axis.kind == "labels":
                others.append(self._labels(block))
            elif axis.term not in mains:
                blocks = [each for each in used if each.axes == block.axes]
                mains[axis.term] = (self._number if axis.kind == "number" else self._levels)(blocks)
        inputs = range(len(self._sizes)) if with_unused else sorted(mains)
        return [*(mains.get(t) or self._unused(t) for t in inputs), *others]

    def bendable(self, term: Assembled) -> Assembled:
        """Give a number's term with all its blocks, whether or not the fit kept them."""
        if term.kind not in ("line", "curve") or not term.blocks[0].axes:
            return term
        (a,) = term.blocks[0].axes
        axis = self._layout.axes[a]
        blocks = [Block(kind, (a,)) for kind in axis.blocks]
        return self._number(blocks) if axis.kind == "number" and blocks != term.blocks else term

    def _columns(self, t: int) -> Indices:
        return np.arange(self._starts[t], self._starts[t] + self._sizes[t])

    def _term(self, t: int) -> Term:
        columns = self._column_names[self._starts[t] : self._starts[t] + self._sizes[t]]
        return Term(self._names[t], tuple(columns), frozenset([self._names[t]]))

    def _made(
        self, term: Term, part: Part, kind: str, inputs: list[int], blocks: list[Block],
        loading: AnyMatrix,
    ) -> Assembled:  # fmt: skip
        places = self._layout.places
        at = slice(places[blocks[0]].start, places[blocks[-1]].stop) if blocks else slice(0, 0)
        values = np.asarray(loading @ self._coef[:, at].T)
        return Assembled(term, part, kind, inputs, blocks, at, loading, values)

    def _unused(self, t: int) -> Assembled:
        part = Main(Pieces.whole(self._columns(t)))
        return self._made(self._term(t), part, "", [t], [], np.empty((1 + self._sizes[t], 0)))

    def _plain(self, block: Block) -> Assembled:
        plain = self._layout.survey.plain
        t = block.term
        mine = plain.terms == t
        places = plain.columns[mine] - self._starts[t]
        loading = np.zeros((1 + self._sizes[t], len(places)))
        loading[0] = -plain.means[mine] / plain.scales[mine]
        loading[1 + places, np.arange(len(places))] = 1 / plain.scales[mine]
        pieces = Pieces.whole(self._columns(t))
        if block.kind == "line":
            knots = _with_tails(
                np.array(rounding.outwards(plain.lows[mine][0], plain.highs[mine][0]))
            )
            pieces = Pieces.between(self._starts[t], knots[[0, -1]])
        kind = "line" if block.kind == "line" else "as written"
        return self._made(self._term(t), Main(pieces), kind, [t], [block], loading)

    def _number(self, blocks: list[Block]) -> Assembled:
        """Give a line or a curve, as its slope between each knot and the next.

        Past the training range it goes on for as far again, and then stays level. Its slope there
        is the gentler of its last one and its average one, or 0 if those disagree.
        """
        (a,) = blocks[0].axes
        axis = self._layout.axes[a]
        t = axis.term
        heights = np.hstack([axis.blocks[block.kind].values[:-1] for block in blocks])
        slopes = np.diff(heights, axis=0) / np.diff(axis.nodes)[:, None]
        knots = _with_tails(axis.nodes)
        if blocks[-1].kind == "line":
            pieces = Pieces.between(self._starts[t], knots[[0, -1]])
            loading = np.vstack([heights[0] - axis.nodes[0] * slopes[0], slopes[0]])
            return self._made(self._term(t), Main(pieces), "line", [t], blocks, loading)
        pieces = Pieces.between(self._starts[t], knots)
        at_first_knot = np.clip(axis.nodes[0], pieces.lows, pieces.highs)
        slopes = np.vstack([slopes[0], slopes, slopes[-1]])
        loading = np.vstack([heights[0] - at_first_knot @ slopes, slopes])
        term = Term(self._names[t], _clips(self._names[t], knots), frozenset([self._names[t]]))
        made = self._made(term, Main(pieces), "curve", [t], blocks, loading)
        values = made.values
        average = self._coef[:, made.features.start] * slopes[0, 0] * (blocks[0].kind == "line")
        gentler = np.clip(values[[1, -1]], np.minimum(average, 0), np.maximum(average, 0))
        if self._is_log:  # the mean grows by no more than it would on a straight line
            outwards = np.array([[-1.0], [1.0]]) * np.ptp(axis.nodes)
            rises = gentler * outwards
            gentler = np.minimum(rises, np.log1p(np.abs(rises))) / outwards
        values[0] += at_first_knot[[0, -1]] @ (values[[1, -1]] - gentler)
        values[[1, -1]] = gentler
        return made

    def _coding(self, axis: Axis) -> AnyMatrix:
        """Give the matrix that turns the effects of levels into a constant and coefficients."""
        count = len(axis.nodes)
        identity = sp.eye_array(count, format="csr")
        variable = self._variables[axis.term]
        if self._sizes[axis.term] == count:
            return sp.vstack([sp.csr_array((1, count)), identity], "csr")
        is_sum = variable is not None and variable.sums_to_zero
        constant = sp.csr_array(np.full((1, count), 1 / count)) if is_sum else identity[:1]
        levels = identity[:-1] if is_sum else identity[1:]
        return sp.vstack([constant, levels - constant[np.zeros(count - 1, np.intp)]], "csr")

    def _levels(self, blocks: list[Block]) -> Assembled:
        (block,) = blocks
        axis = self._layout.axes[block.axes[0]]
        loading = self._coding(axis)
        if axis.blocks:
            loading = loading @ axis.blocks[block.kind].values[:-1]
        part = Main(Pieces.whole(self._columns(axis.term)))
        kind = "curve" if axis.kind == "season" else "levels"
        return self._made(self._term(axis.term), part, kind, [axis.term], blocks, loading)

    def _labels(self, block: Block) -> Assembled:
        axis = self._layout.axes[block.axes[0]]
        t = axis.term
        variable = self._variables[t]
        source = variable.sources[0] if variable and axis.part else self._names[t]
        name = f"{axis.part or 'C'}({source})"
        columns = tuple(f"{name}[{each}]" for each in label_names(axis.part, axis.nodes))
        term = Term(name, columns, frozenset([self._names[t]]))
        part = Labels(int(self._starts[t]), axis.part, axis.nodes)
        loading = sp.eye_array(1 + len(columns), len(columns), k=-1, format="csr")
        return self._made(term, part, "labels", [t], [block], loading)

    def _side(self, axis: Axis) -> tuple[Pieces, tuple[str, ...], Matrix]:
        """Give an axis's centred pieces in a pair, their names, and their share in its features."""
        t = axis.term
        heights = side_of(axis).values[:-1]
        if axis.side_nodes is not None:
            knots = axis.nodes[axis.side_nodes]
            pieces = Pieces.between(self._starts[t], knots)
            centres = axis.masses @ np.clip(axis.nodes[:, None], pieces.lows, pieces.highs)
            names = _clips(self._names[t], knots) if len(knots) > 2 else (self._names[t],)
            slopes = np.diff(heights[axis.side_nodes], axis=0) / np.diff(knots)[:, None]
            return pieces._replace(centres=centres), names, slopes
        variable = self._variables[t]
        assert variable is not None
        is_full = self._sizes[t] == len(axis.nodes)
        centres = (
            axis.masses[1:] if axis.kind == "season" else axis.masses @ variable.contrasts(is_full)
        )
        pieces = Pieces.whole(self._columns(t))._replace(centres=centres)
        return pieces, self._term(t).columns, (self._coding(axis) @ heights)[1:]

    def _pair(self, block: Block) -> Assembled:
        axes = [self._layout.axes[a] for a in block.axes]
        (first, left, first_share), (second, right, second_share) = map(self._side, axes)
        a, b = np.divmod(np.arange(len(left) * len(right)), len(right))
        names = [self._names[axis.term] for axis in axes]
        columns = tuple(f"{one}:{other}" for one in left for other in right)
        products = np.kron(first_share, second_share)
        return self._made(
            Term(":".join(names), columns, frozenset(names)),
            Pair(first.at(a), second.at(b)),
            "pair",
            [axis.term for axis in axes],
            [block],
            np.vstack([np.zeros(products.shape[1]), products]),
        )


def _with_tails(knots: Vector) -> Vector:
    return np.array([2 * knots[0] - knots[-1], *knots, 2 * knots[-1] - knots[0]])


def _clips(name: str, knots: Vector) -> tuple[str, ...]:
    """Name a number's pieces, with enough digits to tell its knots apart."""
    for digits in range(6, 18):
        ends = [f"{knot:.{digits}g}" for knot in knots.tolist()]
        if len(set(ends)) == len(ends):
            break
    return tuple(f"clip({name}, {low}, {high})" for low, high in pairwise(ends))
