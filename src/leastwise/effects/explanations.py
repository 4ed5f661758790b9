"""Each row's linear predictor, as a base and a part for each input and each pair of inputs."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from leastwise.core.errors import InputError, warn
from leastwise.core.limits import check_memory
from leastwise.core.types import AnyMatrix, Array, Table, Vector
from leastwise.data.columns.frames import require_frame
from leastwise.results.class_order import reordered, sorting_order
from leastwise.results.result import FitResult

Inputs = tuple[str, ...]
"""The columns that a part reads."""


class Parts(NamedTuple):
    """The last axis runs over the scores, in the order in which they were modelled."""

    base: Vector
    values: dict[Inputs, Array]
    offset: Vector | None = None


def inputs_by_term(result: FitResult) -> list[Inputs]:
    """Name the columns that each term reads, in the model's order."""
    result = result.named()
    found: list[list[str]] = [[] for _ in range(len(result.terms))]
    reading = result.terms_reading()
    for name in result.encoder.sources:
        for t in dict.fromkeys(reading.get(name, ())):
            found[t].append(name)
    return list(map(tuple, found))


def parts_of_design(result: FitResult, design: AnyMatrix) -> Parts:
    """Split what the terms give. A part's average over the training rows goes to the base."""
    if result.predictor is not None:
        raise InputError("A model from another library has no linear predictor to split.")
    coef = np.atleast_2d(result.coef)
    by_term = inputs_by_term(result)
    places = {inputs: k for k, inputs in enumerate(dict.fromkeys(by_term))}
    owners = np.array([places[each] for each in by_term], np.intp)
    shape = design.shape[0], len(places), len(coef)
    check_memory(
        np.prod(shape, dtype=float), "A part for each row and input", "Explain fewer rows."
    )
    values = np.zeros(shape)
    if result.basis is None:
        cells = np.arange(coef.shape[1]), owners[result.terms.owners]
        for k, row in enumerate(coef):
            product = design @ sp.csc_array((row, cells), (len(row), len(places)))
            values[:, :, k] = product.toarray() if sp.issparse(product) else product
    else:
        design = design.tocsc() if sp.issparse(design) else design
        for part, at, owner in zip(result.basis.parts, result.basis.places, owners, strict=True):
            values[:, owner] += part.times(design, coef[:, at]) if coef[:, at].any() else 0.0
    means = np.zeros(shape[1:])
    if result.term_means is not None:
        np.add.at(means, owners, result.term_means)
    values -= means
    return Parts(
        result.intercept + means.sum(axis=0), dict(zip(places, values.swapaxes(0, 1), strict=True))
    )


def parts_of(
    result: FitResult, X: Table, unknown_levels: str | None, offset: Any, owner: str = "the model"
) -> Parts:
    reviewed, how = result.for_scoring(X, unknown_levels, True)
    design = result.encoded(reviewed, owner, how)
    base, values, _ = parts_of_design(result, design)
    if result.term_means is None and values:
        warn(
            "This model was saved by an older leastwise, which did not keep the training averages. "
            "So each part is measured from 0, or from its reference level. To mend that, refit it."
        )
    for each in result.groups:
        found = each.scores(each.read(require_frame(X), result.roles.columns), unknown_levels)
        values[each.groups.columns] = values.get(each.groups.columns, 0.0) + found - each.typical
        base = base + each.typical
    if result.roles.offset is None and offset is None:
        return Parts(base, values)
    return Parts(base, values, result.with_offset(np.zeros(design.shape[0]), reviewed, offset))


def explain(
    result: FitResult, X: Table, unknown_levels: str | None, offset: Any, owner: str
) -> pd.DataFrame:
    """A formula's fit asks only for the columns that it uses. The others have parts of 0."""
    needed = result.needed() if result.roles.response else result
    base, values, offsets = parts_of(needed, X, unknown_levels, offset, owner)
    n = len(X) if isinstance(X, pd.DataFrame) else _count_rows(X, values, offsets)
    zeros = np.zeros((n, len(base)))
    every = dict.fromkeys([*sorted(dict.fromkeys(inputs_by_term(result)), key=len), *values])
    columns = [zeros + base, *(values.get(each, zeros) for each in every)]
    names = ["base", *("base_value" if each == ("base",) else ":".join(each) for each in every)]
    if offsets is not None:
        columns.append(zeros + offsets[:, None])
        names.append("offset" if "offset" not in names else "(offset)")
    table = reordered(np.stack(columns, axis=2), sorting_order(result), 1)
    index = X.index if isinstance(X, pd.DataFrame) else None
    if len(base) == 1:
        return pd.DataFrame(table[:, 0], index, names)
    assert result.outputs is not None
    outputs = result.outputs if result.classes is None else result.outputs.sort_values()
    headings = pd.MultiIndex.from_product([outputs, names], names=[outputs.name, "part"])
    return pd.DataFrame(table.reshape(n, -1), index, headings)


def _count_rows(X: Table, values: dict[Inputs, Array], offsets: Vector | None) -> int:
    known = next(iter(values.values()), offsets)
    return len(require_frame(X) if known is None else known)
