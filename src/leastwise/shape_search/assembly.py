"""From the lasso's coefficients to a model that can be read: slopes between knots, and pairs."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from leastwise.core.terms import Term, Terms
from leastwise.core.types import Array, Matrix, Vector
from leastwise.data.encoding.basis import Basis, Pieces
from leastwise.results.sections import (
    Shape,
    Shapes,
)
from leastwise.shape_search.candidates import Block, Candidates

_BINS = 24


class Part(NamedTuple):
    """One term of the model. Its coefficients have a row for each score."""

    term: Term
    first: Pieces
    second: Pieces | None
    coef: Matrix


def assemble(
    candidates: Candidates, terms: Terms, lines: Matrix, blocks: dict[Block, Matrix]
) -> tuple[Basis, Matrix, Vector]:
    """Give the basis, its coefficients, and the scores that they give to no column at all.

    `lines` are coefficients of the design's columns, and `blocks` of each block's pieces. The
    intercepts that are given make the mean of every main effect 0 on the training rows.
    """
    names, columns = terms.names, terms.column_names
    curves = {block.terms[0]: block for block in blocks if len(block.terms) == 1}
    parts, means = [], np.zeros(len(lines))
    for t, name in enumerate(names):
        at = candidates.columns(t)
        term = Term(name, tuple(columns[j] for j in at), frozenset([name]))
        coef = lines[:, at]
        part = Part(term, Pieces.whole(at), None, _with_typical_levels(candidates, t, coef))
        if candidates.is_number[t] and (coef.any() or t in curves):
            part = _number(candidates, t, part, curves.get(t), blocks)
            means += part.coef @ _means(candidates, part.first)
        else:
            means += part.coef @ candidates.stats.mean[at]
        parts.append(part)
    parts += [
        _pair(candidates, b, coef, names, columns)
        for b, coef in blocks.items()
        if len(b.terms) == 2
    ]
    seconds = [Pieces.whole(np.empty(0, np.intp)), *(p.second for p in parts if p.second)]
    basis = Basis(
        Pieces.joined([part.first for part in parts]),
        Pieces.joined(seconds),
        Terms([part.term for part in parts]),
    )
    return basis, np.hstack([part.coef for part in parts]), -means


def _means(candidates: Candidates, pieces: Pieces) -> Vector:
    origins = np.clip(candidates.stats.mean[pieces.columns], pieces.lows, pieces.highs)
    return origins + candidates.share @ pieces._replace(centres=origins).values(candidates.X)


def _with_typical_levels(candidates: Candidates, t: int, coef: Array) -> Array:
    """Give a level with no training row the mean effect of the others. Its columns are last."""
    if t not in candidates.factors or candidates.sizes[t] == 1 or not coef.any():
        return coef
    marks, shares = candidates.levels(t)
    if shares.all() or candidates.factors[t].name in candidates.crossed:
        return coef
    flat = coef.reshape(-1, coef.shape[-1])
    effects = (candidates.factors[t].contrasts(False) @ flat.T).T
    effects[:, shares == 0] = (effects @ shares)[:, None]
    return np.asarray((marks @ effects.T).T.reshape(coef.shape))


def _number(
    candidates: Candidates, t: int, line: Part, curve: Block | None, blocks: dict[Block, Matrix]
) -> Part:
    """Give a line or a curve, as its slope between each knot and the next.

    Past the training range it goes on for as far again, and then stays level. Its slope there is
    the gentler of its last one and its average one, or 0 if those disagree.
    """
    low, high = candidates.ends(t)
    knots = np.array([low, high])
    slopes = line.coef
    average = line.coef
    if curve is not None:
        (side,) = curve.sides
        slopes = line.coef + blocks[curve]
        knots = np.append(side.pieces.lows, high)
        weights = candidates.share * side.values.sum(axis=1)
        weights = weights @ side.values
        average = slopes @ weights[:, None] / weights.sum()
    ends = slopes[:, [0, -1]]
    ends = np.clip(ends, np.minimum(average, 0), np.maximum(average, 0))
    slopes = np.column_stack([ends[:, 0], slopes, ends[:, 1]])
    knots = np.array([2 * low - high, *knots, 2 * high - low])
    rounding = 1e-12 * np.abs(slopes).max()
    slopes[np.abs(slopes) <= rounding] = 0.0
    starts = np.flatnonzero(np.append(True, (np.abs(np.diff(slopes)) > rounding).any(axis=0)))
    pieces = Pieces.between(candidates.starts[t], knots[[*starts, -1]])
    slopes = slopes[:, starts]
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
    candidates: Candidates, block: Block, coef: Matrix, names: list[str], columns: list[str]
) -> Part:
    (s, t) = block.terms
    (first, second) = (side.pieces for side in block.sides)
    grid = coef.reshape(len(coef), len(first.columns), len(second.columns))
    grid = _with_typical_levels(
        candidates, s, _with_typical_levels(candidates, t, grid).swapaxes(1, 2)
    )
    grid = grid.swapaxes(1, 2)
    a, b = np.nonzero(grid.any(axis=0))
    left, right = (
        _labels(names[k], pieces) if len(pieces.columns) > 1 and candidates.is_number[k]
        else [columns[j] for j in pieces.columns]
        for k, pieces in ((s, first), (t, second))
    )  # fmt: skip
    labels = tuple(f"{left[i]}:{right[j]}" for i, j in zip(a, b, strict=True))
    term = Term(f"{names[s]}:{names[t]}", labels, frozenset([names[s], names[t]]))
    return Part(term, first.at(a), second.at(b), grid[:, a, b])


def describe(candidates: Candidates, basis: Basis, coef: Matrix) -> Shapes:
    """Give what the summary and the plots need of the training rows, for each term in use."""
    shapes = []
    spreads = dict[int, Any]()
    owners = basis.terms.owners
    inputs = np.repeat(np.arange(len(candidates.sizes)), candidates.sizes)
    X, names = candidates.X, basis.terms.names
    used = coef.any(axis=0)
    for k in np.unique(owners[used]).tolist():
        places = np.flatnonzero((owners == k) & used)
        made_from = np.unique(inputs[basis.reads((owners == k) & used)]).tolist()
        scores = np.zeros((len(candidates.share), len(coef)))
        for some in np.array_split(places, 1 + len(places) // 50):
            scores += basis.values(X, some) @ coef[:, some].T
        scores -= scores.mean(axis=1, keepdims=True) * (len(coef) > 1)
        means = candidates.share @ scores
        bent = basis.terms.named[k].columns != (names[k],)
        shape = "levels" if k in candidates.factors else "as written"
        if len(made_from) == 2 or candidates.is_number[k]:
            shape = "pair" if len(made_from) == 2 else "curve" if bent else "line"
        variance = float(np.sum(candidates.share @ (scores - means) ** 2))
        shapes.append(Shape(names[k], shape, made_from, variance))
        for t in (t for t in made_from if t not in spreads):
            if candidates.is_number[t]:
                x = candidates.column(t)
                (low, high) = candidates.ends(t)
                edges = np.linspace(low, high, _BINS + 1)
                bins = np.minimum(((x - low) / (high - low) * _BINS).astype(np.intp), _BINS - 1)
                spreads[t] = edges, np.bincount(bins, candidates.share, _BINS)
            elif t in candidates.factors:
                spreads[t] = None, candidates.levels(t)[1]
    return Shapes(sorted(shapes, key=lambda each: -each.variance), spreads)
