"""An additive model of a problem, from its first pass to its `FitResult`."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leastwise.additive import link
from leastwise.additive.assembly import Assembled, Assembly
from leastwise.additive.evidence import Evidence
from leastwise.additive.fitting import Fit, Settings
from leastwise.additive.layout import Block
from leastwise.additive.passes import Passes
from leastwise.additive.selection import finish
from leastwise.additive.survey import Survey, survey, with_groups
from leastwise.core.errors import ConvergenceWarning, InputError, warn
from leastwise.core.families import Family, Multiplicative, QuasiPoisson
from leastwise.core.source import DataSource, MemorySource
from leastwise.core.terms import Terms
from leastwise.core.types import Matrix
from leastwise.data.columns import rounding
from leastwise.data.encoding.basis import Basis
from leastwise.data.formulas.logarithm import logarithm_of
from leastwise.inputs.problem import Problem
from leastwise.results.result import FitResult
from leastwise.results.sections import Certificate, Hyperparameters, Shapes
from leastwise.tuning.copies import are_copies

_BINS = 24
_FEW_COPIES, _MANY_COPIES = 1.05, 5
"""Of each row. Fewer do no harm, and more come from discrete columns that settle the target."""


class Options(NamedTuple):
    most_pairs: int
    signs: dict[int, int]
    """The direction of each monotone term."""
    link: str
    """Under squared error it is "identity", "log" or "auto"."""
    tol: float
    max_iter: int


def fit_additive(problem: Problem, options: Options) -> FitResult:
    is_table = problem.is_table()
    rows = problem.rows if is_table else _without_copies(problem)
    are_repeats = is_table or not rows.is_weighted
    n = rows.total_weight if are_repeats else float(len(rows))
    found = survey(replace(problem, rows=rows), n, list(options.signs))
    if problem.cv_groups is not None:
        grouped = rows.batch.subset(rows.batch.index)
        _, grouped.clusters = np.unique(problem.cv_groups, return_inverse=True)
        rows = MemorySource(grouped)
        found = with_groups(found, int(grouped.clusters.max()) + 1)
    written = {tuple(sorted(each)) for each in problem.terms.margins() if len(each) == 2}
    settings = Settings(
        n, len(rows), are_repeats, options.most_pairs, written, options.signs, options.tol,
        options.max_iter,
    )  # fmt: skip
    passes = Passes(rows, found)
    fits = [
        Fit(passes, found, family, family.null_intercepts(rows), settings).start()
        for family in _families(problem, options.link, n)
    ]
    fit = link.better(*fits) if fits[1:] else fits[0]
    del fits
    finish(fit)
    if fit.residual > options.tol:
        warn(
            f"The additive fit stopped with a residual of {fit.residual:.2g} in its equations, and "
            f"tol is {options.tol:g}. Raise max_iter or tol.",
            ConvergenceWarning,
        )
    return _result(problem, fit)


def _without_copies(problem: Problem) -> DataSource:
    """Make the copies of a row into its weight. As separate rows they would seem free of noise."""
    if not problem.rows.in_memory or problem.cv_groups is not None:
        return problem.rows
    rows = problem.rows.batch
    mixture = np.random.default_rng(0).normal(size=rows.n_columns)
    keys = rows.design.collapse(np.zeros(rows.n_columns, np.intp), mixture, 1)[0, rows.index]
    patterns = pd.factorize(keys + rows.offset)[0]
    repeats = len(rows) / (patterns.max() + 1)
    if not _FEW_COPIES < repeats < _MANY_COPIES or not are_copies(patterns, rows.y):
        return problem.rows
    _, firsts, places = np.unique(patterns + 1j * rows.y, return_index=True, return_inverse=True)
    merged = rows.subset(rows.index[np.sort(firsts)])
    merged.all_weights = np.zeros(len(rows.all_y))
    merged.all_weights[rows.index[firsts]] = np.bincount(places, rows.weights)
    return MemorySource(merged)


def _families(problem: Problem, wanted: str, n: float) -> list[Family]:
    """Give the families to try. The terms of the second, if there is one, multiply."""
    if wanted == "identity":
        return [problem.family]
    roles = problem.roles
    # This family fits the mean itself, where a logarithm would need a correction.
    multiplied = QuasiPoisson()
    if wanted == "auto":
        is_plain = roles.offset is None and logarithm_of(roles.response) is None
        # Among more columns than rows, errors flatter whichever fit chose its columns more freely.
        is_plain = is_plain and len(problem.terms) < n
        is_tried = is_plain and link.is_positive(problem.rows) and link.is_skewed(problem.rows)
        return [problem.family, multiplied] if is_tried else [problem.family]
    if roles.offset is not None:
        raise InputError(
            'link="log" takes no offset here. Use GLMAdditive(family="quasi-poisson").'
        )
    if not link.is_positive(problem.rows):
        raise InputError(
            'link="log" needs a target that is always above 0. Use link="auto" or, for amounts '
            'that can be 0, GLMAdditive(family="quasi-poisson").'
        )
    return [multiplied]


def _result(problem: Problem, fit: Fit) -> FitResult:
    assembly = Assembly(problem, fit.layout, fit.coef, fit.family.link == "log")
    terms = assembly.terms(not problem.only_scored)
    basis = Basis([each.part for each in terms], Terms([each.term for each in terms]))
    factor, shift = _over_groups(fit)
    coef = factor * np.vstack([fit.coef[:, :0].T, *(each.values[1:] for each in terms)]).T
    intercept = factor * sum((each.values[0] for each in terms), fit.coef[:, fit.layout.intercept])
    intercept = intercept + shift
    family = problem.family if fit.family is problem.family else Multiplicative()
    sections: dict[str, Any] = {}
    if not problem.only_scored:
        evidence = Evidence(fit, assembly, terms)
        shapes = evidence.shapes()
        sections["additive"] = Shapes(shapes, _spreads(fit.layout.survey, terms))
        deviation = float(np.sqrt(sum(shape.variance for shape in shapes)))
        sections["posteriors"] = evidence.posteriors(factor, deviation)
        df = fit.free_share * len(coef) + sum(shape.df for shape in shapes)
        sections["term_means"] = factor * _term_means(fit, terms)
        sections["hyperparameters"] = Hyperparameters(df=df)
    is_flat = family.classes is None
    return FitResult.of(
        replace(problem, terms=basis.terms, family=family),
        coef[0] if is_flat else coef,
        float(intercept[0]) if is_flat else intercept,
        certificate=Certificate(n_iter=fit.n_iter, equation_residual=fit.residual),
        basis=basis,
        **sections,
    )


def _term_means(fit: Fit, terms: list[Assembled]) -> Matrix:
    """Give what each term adds to each score, on average. The intercept has taken a part of it."""
    layout = fit.layout
    sums = fit.plain_products[layout.intercept]
    means = np.concatenate(
        [sums / sums[layout.intercept], *(layout.axes[a].masses for a in layout.large)]
    )
    found = [fit.coef[:, each.features] @ means[each.features] - each.values[0] for each in terms]
    return np.reshape(found, (len(terms), len(fit.coef)))


def _over_groups(fit: Fit) -> tuple[float, float]:
    """Give the factor and the shift that make the scores those of the mean over new groups."""
    layout = fit.layout
    if not layout.axes or layout.axes[-1].kind != "groups":
        return 1.0, 0.0
    at = layout.places[Block("labels", (len(layout.axes) - 1,))]
    variance = fit.dispersion * float(fit.variances[:, at].mean())
    name = fit.family.link
    if name in ("identity", "log", "cloglog"):
        return 1.0, variance / 2 * (name == "log")
    # A normal shift flattens a normal curve, and the logistic is close to one 1.7 times as wide.
    return float(1 / np.sqrt(1 + variance / (1.0 if name == "probit" else 1.7**2))), 0.0


def _spreads(found: Survey, terms: list[Assembled]) -> dict[int, Any]:
    """Give the histogram of each input in use. That of a factor is by level."""
    used = {t for term in terms if term.blocks for t in term.inputs}
    spreads: dict[int, Any] = {}
    for axis in (axis for axis in found.axes if axis.term in used and axis.kind != "labels"):
        spreads[axis.term] = None, axis.masses
        if axis.kind == "number":
            histogram = found.histograms[axis.term]
            edges = np.linspace(axis.nodes[0], axis.nodes[-1], _BINS + 1)
            values = np.clip(histogram.values, edges[0], edges[-1])
            weights = np.histogram(values, edges, weights=histogram.weights)[0]
            spreads[axis.term] = edges, weights / weights.sum()
    plain = found.plain
    for t, low, high in zip(plain.terms.tolist(), plain.lows, plain.highs, strict=True):
        if t in used and found.is_number[t]:  # only its range is known
            spreads[t] = np.array(rounding.outwards(low, high)), None
    return spreads
