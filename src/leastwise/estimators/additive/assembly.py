"""From the lasso's coefficients to a model that can be read: slopes between knots, and pairs."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from leastwise.core.terms import Term, Terms
from leastwise.core.types import Array, Matrix, Vector
from leastwise.data.basis import Basis, Pieces
from leastwise.estimators.additive.candidates import Block, Candidates
from leastwise.estimators.sections import (
    Shape,
    Shapes,
)

_BINS = 24


class Part(NamedTuple):
    """One term of the model. Its coefficients have a row for each score."""

    term: Term
    first: Pieces
    second: Pieces | None
    coef: Matrix


def assemble(
    own: Candidates, terms: Terms, lines: Matrix, blocks: dict[Block, Matrix]
) -> tuple[Basis, Matrix, Vector]:
    """Give the basis, its coefficients, and the scores that they give to no column at all.

    `lines` are coefficients of the design's columns, and `blocks` of each block's pieces. The
    intercepts that are given make the mean of every main effect 0 on the training rows.
    """
    names, columns = terms.names, terms.column_names
    curves = {block.terms[0]: block for block in blocks if len(block.terms) == 1}
    parts, means = [], np.zeros(len(lines))
    for t, name in enumerate(names):
        at = own.columns(t)
        term, coef = Term(name, tuple(columns[j] for j in at), frozenset([name])), lines[:, at]
        part = Part(term, Pieces.whole(at), None, _with_typical_levels(own, t, coef))
        if own.is_number[t] and (coef.any() or t in curves):
            part = _number(own, t, part, curves.get(t), blocks)
            means += part.coef @ _means(own, part.first)
        else:
            means += part.coef @ own.stats.mean[at]
        parts.append(part)
    parts += [
        _pair(own, b, coef, names, columns) for b, coef in blocks.items() if len(b.terms) == 2
    ]
    seconds = [Pieces.whole(np.empty(0, np.intp)), *(p.second for p in parts if p.second)]
    basis = Basis(
        Pieces.joined([part.first for part in parts]),
        Pieces.joined(seconds),
        Terms([part.term for part in parts]),
    )
    return basis, np.hstack([part.coef for part in parts]), -means


def _means(own: Candidates, pieces: Pieces) -> Vector:
    origins = np.clip(own.stats.mean[pieces.columns], pieces.lows, pieces.highs)
    return origins + own.share @ pieces._replace(centres=origins).values(own.X)


def _with_typical_levels(own: Candidates, t: int, coef: Array) -> Array:
    """Give a level with no training row the mean effect of the others. Its columns are last."""
    if t not in own.factors or own.sizes[t] == 1 or not coef.any():
        return coef
    marks, shares = own.levels(t)
    if shares.all() or own.factors[t].name in own.crossed:
        return coef
    flat = coef.reshape(-1, coef.shape[-1])
    effects = (own.factors[t].contrasts(False) @ flat.T).T
    effects[:, shares == 0] = (effects @ shares)[:, None]
    return np.asarray((marks @ effects.T).T.reshape(coef.shape))


def _number(
    own: Candidates, t: int, line: Part, curve: Block | None, blocks: dict[Block, Matrix]
) -> Part:
    """Give a line or a curve, as its slope between each knot and the next.

    Past the training range it goes on for as far again, and then stays level. Its slope there is
    the gentler of its last one and its average one, or 0 if those disagree.
    """
    low, high = own.ends(t)
    knots, slopes, average = np.array([low, high]), line.coef, line.coef
    if curve is not None:
        (side,), slopes = curve.sides, line.coef + blocks[curve]
        knots, weights = np.append(side.pieces.lows, high), own.share * side.values.sum(axis=1)
        weights = weights @ side.values
        average = slopes @ weights[:, None] / weights.sum()
    ends = slopes[:, [0, -1]]
    ends = np.clip(ends, np.minimum(average, 0), np.maximum(average, 0))
    slopes = np.column_stack([ends[:, 0], slopes, ends[:, 1]])
    knots = np.array([2 * low - high, *knots, 2 * high - low])
    rounding = 1e-12 * np.abs(slopes).max()
    slopes[np.abs(slopes) <= rounding] = 0.0
    starts = np.flatnonzero(np.append(True, (np.abs(np.diff(slopes)) > rounding).any(axis=0)))
    pieces, slopes = Pieces.between(own.starts[t], knots[[*starts, -1]]), slopes[:, starts]
    if len(starts) == 1:
        return line._replace(first=pieces, coef=slopes)
    used = slopes.any(axis=0)
    labels = np.array(_labels(line.term.columns[0], pieces))[used]
    term = Term(line.term.name, tuple(labels.tolist()), line.term.variables)
    return Part(term, pieces.at(used), None, slopes[:, used])


def _labels(name: str, pieces: Pieces) -> list[str]:
    """Name a number's pieces, with enough digits to tell its knots apart."""
    knots = np.append(pieces.lows, pieces.highs[-1])
    for digits in range(6, 18):
        ends = [f"{knot:.{digits}g}" for knot in knots]
        if len(set(ends)) == len(ends):
            break
    return [f"clip({name}, {low}, {high})" for low, high in pairwise(ends)]


def _pair(
    own: Candidates, block: Block, coef: Matrix, names: list[str], columns: list[str]
) -> Part:
    (s, t), (first, second) = block.terms, (side.pieces for side in block.sides)
    grid = coef.reshape(len(coef), len(first.columns), len(second.columns))
    grid = _with_typical_levels(own, s, _with_typical_levels(own, t, grid).swapaxes(1, 2))
    grid = grid.swapaxes(1, 2)
    a, b = np.nonzero(grid.any(axis=0))
    left, right = (
        _labels(names[k], pieces) if len(pieces.columns) > 1 and own.is_number[k]
        else [columns[j] for j in pieces.columns]
        for k, pieces in ((s, first), (t, second))
    )  # fmt: skip
    labels = tuple(f"{left[i]}:{right[j]}" for i, j in zip(a, b, strict=True))
    term = Term(f"{names[s]}:{names[t]}", labels, frozenset([names[s], names[t]]))
    return Part(term, first.at(a), second.at(b), grid[:, a, b])


def describe(own: Candidates, basis: Basis, coef: Matrix) -> Shapes:
    """Give what the summary and the plots need of the training rows, for each term in use."""
    shapes, spreads, owners = [], dict[int, Any](), basis.terms.owners
    inputs = np.repeat(np.arange(len(own.sizes)), own.sizes)
    X, names = own.X, basis.terms.names
    used = coef.any(axis=0)
    for k in np.unique(owners[used]).tolist():
        places = np.flatnonzero((owners == k) & used)
        made_from = np.unique(inputs[basis.reads((owners == k) & used)]).tolist()
        scores = np.zeros((len(own.share), len(coef)))
        for some in np.array_split(places, 1 + len(places) // 50):
            scores += basis.values(X, some) @ coef[:, some].T
        scores -= scores.mean(axis=1, keepdims=True) * (len(coef) > 1)
        means = own.share @ scores
        bent = basis.terms.named[k].columns != (names[k],)
        shape = "levels" if k in own.factors else "as written"
        if len(made_from) == 2 or own.is_number[k]:
            shape = "pair" if len(made_from) == 2 else "curve" if bent else "line"
        variance = float(np.sum(own.share @ (scores - means) ** 2))
        shapes.append(Shape(names[k], shape, made_from, variance))
        for t in (t for t in made_from if t not in spreads):
            if own.is_number[t]:
                x, (low, high) = own.column(t), own.ends(t)
                edges = np.linspace(low, high, _BINS + 1)
                bins = np.minimum(((x - low) / (high - low) * _BINS).astype(np.intp), _BINS - 1)
                spreads[t] = edges, np.bincount(bins, own.share, _BINS)
            elif t in own.factors:
                spreads[t] = None, own.levels(t)[1]
    return Shapes(sorted(shapes, key=lambda each: -each.variance), spreads)
