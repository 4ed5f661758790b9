"""Least squares and Poisson fits with absorbed effects, or with instruments."""

from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.core.errors import ConvergenceWarning, InputError, Weight, listing, warn
from leastwise.core.families import GeneralizedFamily
from leastwise.core.limits import check_matrix_size
from leastwise.core.rows import Rows
from leastwise.core.source import MemorySource
from leastwise.core.threads import parallel_map
from leastwise.core.types import EPSILON, Indices, Mask, Matrix, Vector
from leastwise.estimators.unpenalized.inferential import review_clusters, warn_of_dependence
from leastwise.estimators.unpenalized.weighting import Weighting
from leastwise.inference.deviance import notice_variance, overdispersion, totals_at
from leastwise.inference.instruments import two_stages
from leastwise.inference.linear import Errors, linear_estimates
from leastwise.inference.weights import SampleSize
from leastwise.results.group_effects import GroupEffects
from leastwise.results.result import FitResult, Inference
from leastwise.results.sections import Absorption, Certificate, FirstStage, MeanLikelihood, Squares
from leastwise.solvers.absorbing.projection import TOLERANCE, Absorber, Projection
from leastwise.solvers.absorbing.pruning import Pruned
from leastwise.solvers.absorbing.within import fit_poisson, within_rounding
from leastwise.solvers.least_squares import LeastSquares, least_squares

_WEAK = 10.0  # Staiger and Stock's rule for a first stage's F


class _Panel:
    """The rows that bear on the coefficients, in the order that the solver wants."""

    def __init__(self, weighting: Weighting) -> None:
        problem = self.problem = weighting.problem
        assert problem.structured is not None
        self.weighting = weighting
        self.structured = problem.structured
        self.absorbed = problem.structured.absorbed
        rows = self.whole = problem.rows.batch
        check_matrix_size(rows.n_columns)
        self.kept = np.arange(len(rows))
        self.sizes: list[int] = []
        if self.absorbed:
            are_single = (
                rows.weights <= 1 if weighting.repeats and problem.rows.is_weighted else None
            )
            events = None if problem.family.is_quadratic else rows.y
            self.pruned = Pruned.of([each.codes for each in self.absorbed], are_single, events)
            self.kept = self.pruned.kept
            self._notice_pruned()
            self.factors = self.pruned.factors()
            self.absorber = Absorber(self.factors)
            self.sizes = self.absorber.sizes
        at = rows.index[self.kept]
        self.rows = rows.subset(at)
        self.y, self.weights = self.rows.y, self.rows.weights
        self.columns = self._by_column(rows.design.to_array(), at)
        self.rounding = np.broadcast_to(rows.rounding, rows.n_columns)
        self.clusters = None if rows.clusters is None else rows.clusters[at]
        self.n = float(self.weights.sum()) if weighting.repeats else len(at)

    @staticmethod
    def _by_column(X: Matrix, at: Indices) -> Matrix:
        columns = np.empty((X.shape[1], len(at)))
        parallel_map(lambda j: X[:, j].take(at, out=columns[j], mode="clip"), range(len(columns)))
        return columns

    def instruments(self) -> Matrix:
        given = self.structured.instruments
        return np.empty((0, len(self.kept))) if given is None else self._by_column(given, self.kept)

    def _notice_pruned(self) -> None:
        pruned = self.pruned
        n_single = len(pruned.singletons)
        self.n_eventless = len(self.whole) - len(self.kept) - n_single
        if not len(self.kept):
            raise InputError(
                f"The effects of {listing(each.groups.name for each in self.absorbed)} fit every "
                "row exactly, so nothing is left to estimate from. Absorb only factors whose "
                "levels repeat."
            )
        empty = [
            f"{count:,} of {each.groups.name!r}"
            for k, each in enumerate(self.absorbed)
            if (count := pruned.is_eventless[pruned.levels_of(k)].sum())
        ]
        reasons = [
            f"{n_single:,} alone in a level (singletons)" * bool(n_single),
            f"{self.n_eventless:,} in levels whose targets are all 0, which have no maximum "
            f"({', '.join(empty)})" * bool(empty),
        ]
        if any(reasons):
            warn(
                f"Left out {len(self.whole) - len(self.kept):,} of {len(self.whole):,} rows, "
                f"which say nothing of the coefficients: {', and '.join(filter(None, reasons))}.",
                weight=Weight.OF_ROWS,
            )

    @property
    def n_absorbed(self) -> int:
        """Count the parameters of the effects, as if no two factors shared more than a constant."""
        return sum(self.sizes) - len(self.sizes) + bool(self.sizes)

    def errors(self) -> Errors:
        """Clustered errors do not count the levels of a factor that is nested in the clusters."""
        counted = self.n_absorbed
        if self.absorbed and self.weighting.cov_type == "cluster":
            assert self.clusters is not None
            by_column = self.clusters.reshape(len(self.clusters), -1).T
            for codes, size in zip(self.factors, self.sizes, strict=True):
                counted -= (size - 1) * any(_is_nested(codes, size, each) for each in by_column)
        sandwich = self.weighting.sandwich._replace(n=self.n, n_absorbed=counted)
        return Errors(sandwich, self.weighting.repeats)

    def within(self, columns: Matrix, y: Vector, weights: Vector, rounding: Vector) -> MemorySource:
        return MemorySource(Rows(columns.T, y, weights, rounding, self.clusters))

    def review(
        self, fit: LeastSquares, rank: int, is_absorbed: Mask, is_said: Any = False
    ) -> list[str]:
        """Warn of the columns that have no coefficient. Name those that the effects absorb."""
        names = np.array(self.problem.terms.column_names, object)[is_absorbed].tolist()
        if names:
            groups = listing(each.groups.name for each in self.absorbed)
            they = "they have" if names[1:] else "it has"
            warn(
                f"The effects of {groups} absorb {listing(names)}, so {they} no coefficient. To "
                "estimate one, leave out the effect, or make it a random term such as (1 | g).",
                weight=Weight.DECISIVE,
            )
        if self.n <= rank:
            warn(f"The {self.n:,.0f} rows leave no degrees of freedom, so there are no tests.")
        warn_of_dependence(
            self.problem,
            np.setdiff1d(fit.unidentified, np.flatnonzero(is_absorbed | is_said)),
            rank,
        )
        return list(names)

    def sections(
        self,
        coef: Vector,
        effects: Vector,
        information: Vector,
        absorbed: list[str],
        within: float | None,
    ) -> dict[str, Any]:
        pruned = self.pruned
        single = self.whole.subset(self.whole.index[pruned.singletons[:, 0]])
        scores = single.design.take_rows(single.index).matvec(coef[None])[0] + single.offset
        remainders = self.problem.family.score_of(single.y) - scores
        values, typical = pruned.all_effects(effects, self.weights, remainders)
        groups = tuple(
            GroupEffects(
                "absorbed", each.groups, values[pruned.levels_of(k), None], float(typical[k])
            )
            for k, each in enumerate(self.absorbed)
        )
        sizes = np.array(self.sizes)[pruned.order.argsort()].tolist()
        means = self.columns @ information / information.sum()
        absorption = Absorption(sizes, len(single), self.n_eventless, absorbed, means, within)
        return {"groups": groups, "absorption": absorption}

    def inference(self, estimates: Any, fit: LeastSquares) -> Inference:
        size = SampleSize(self.n, self.weighting.size.fractional)
        assert fit.factorization is not None
        return Inference(
            [estimates], size, self.problem.rows.is_weighted, fit.factorization.correlations
        )


def _is_nested(codes: Indices, size: int, clusters: Indices) -> bool:
    of_level = np.empty(size, clusters.dtype)
    of_level[codes[:5000]] = clusters[:5000]
    if (of_level[codes[:5000]] != clusters[:5000]).any():
        return False
    of_level[codes] = clusters
    return bool((of_level[codes] == clusters).all())


def _proof(found: Projection) -> float:
    residual = float(found.errors.max())
    if residual > TOLERANCE:
        warn(
            "The absorbed effects did not converge: their equations have a residual of "
            f"{residual:.2g}, and {TOLERANCE:g} is wanted. Absorb fewer of them.",
            ConvergenceWarning,
        )
    return residual


def fit_least_squares(weighting: Weighting, fit_intercept: bool) -> FitResult:
    """Fit by least squares within any absorbed effects, and in two stages given instruments."""
    panel = _Panel(weighting)
    problem, y, weights = panel.problem, panel.y, panel.weights
    p = len(panel.columns)
    given = [*panel.columns, *panel.instruments(), y]
    rounding = np.append(panel.rounding, np.full(len(given) - 1 - p, EPSILON))
    proof: dict[str, Any] = {}
    is_absorbed = np.zeros(p, np.bool_)
    if panel.absorbed:
        found = panel.absorber.project(given, weights)
        proof = {"n_iter": found.n_steps, "equation_residual": _proof(found)}
        columns = found.residuals
        rounding = within_rounding(given[:-1], columns, weights, rounding)
        is_absorbed = rounding[:p] >= 1
    else:
        columns = np.array(given)
    fit_intercept = fit_intercept and not panel.absorbed
    errors = panel.errors()
    rows = panel.within(columns[:p], columns[-1], weights, rounding[:p])
    sections: dict[str, Any] = {}
    if panel.structured.instruments is None:
        fit = least_squares(rows, fit_intercept)
    else:
        instruments = panel.within(columns[p:-1], columns[-1], weights, rounding[p:])
        is_endogenous = panel.structured.is_endogenous & ~is_absorbed
        names = np.array(problem.terms.column_names)[is_endogenous].tolist()
        rows, fit, table = two_stages(
            rows.batch,
            instruments.batch,
            is_endogenous,
            names,
            fit_intercept,
            errors,
            panel.n_absorbed,
        )
        sections["first_stage"] = FirstStage(table)
    rank = fit.rank + fit_intercept + panel.n_absorbed
    (estimates,) = linear_estimates(fit, rows, fit_intercept, panel.n - rank, errors)
    review_clusters(weighting, estimates, ["Intercept"] * fit_intercept)
    absorbed = panel.review(fit, rank, is_absorbed)
    coef = fit.coef[0]
    mean = weights @ y / weights.sum() * bool(fit_intercept or panel.absorbed)
    if panel.absorbed:
        effects = found.effects[-1] - coef @ found.effects[:p]
        sections |= panel.sections(
            coef, effects, weights, absorbed, float(weights @ columns[-1] ** 2)
        )
    log_weights = 0.0 if weighting.repeats else float(np.log(weights).sum())
    total = np.array([weights @ (y - mean) ** 2])
    result = FitResult.of(
        problem, coef, float(fit.intercept[0]),
        certificate=Certificate(rank=rank, **proof),
        squares=Squares(fit.rss, total, np.array([mean]), log_weights),
        assumptions=weighting.assumptions(_weak_instruments(sections.get("first_stage"))),
        inference=panel.inference(estimates, fit),
        **sections,
    )  # fmt: skip
    return replace(result, n_rows=len(y))


def _weak_instruments(stage: FirstStage | None) -> str | None:
    if stage is None:
        return None
    table = stage.first_stages.set_index("column")
    strengths = table[["f_statistic", "conditional_f"]].min(axis=1)
    weak = [f"{name!r} (F = {f:.3g})" for name, f in strengths.items() if f < _WEAK]
    if not weak:
        return None
    caution = (
        f"The instruments are weak for {', '.join(weak)}. Where the first stage's F is under "
        f"{_WEAK:g}, the estimates lean towards those of plain least squares, and their tests "
        "cannot be trusted."
    )
    warn(caution, weight=Weight.DECISIVE)
    return caution


def fit_counts(weighting: Weighting, max_iter: int) -> FitResult:
    """Fit the Poisson or the quasi-Poisson family within the absorbed effects."""
    panel = _Panel(weighting)
    problem, y, weights, n = panel.problem, panel.y, panel.weights, panel.n
    family = problem.family
    assert isinstance(family, GeneralizedFamily)
    offset = panel.rows.offset
    found = fit_poisson(panel.absorber, panel.columns, y, weights, offset, panel.rounding, max_iter)
    information = weights * found.means * ~found.has_vanished
    columns = found.projection.residuals[: len(found.coef)]
    rounding = within_rounding(list(panel.columns), columns, information, panel.rounding)
    # Newton's last step is a weighted least squares fit, whose sandwich is this one's.
    working = np.where(found.has_vanished, 0.0, y / found.means - 1)
    rows = panel.within(columns, working + found.coef @ columns, information, rounding)
    fit = least_squares(rows, False)
    fit = replace(fit, coef=found.coef[None])
    rank = fit.rank + panel.n_absorbed
    scores = np.log(found.means)
    totals = totals_at(panel.rows, family, scores)
    scale = totals.pearson / (n - rank) if family.estimates_dispersion and n > rank else 1.0
    errors = panel.errors()._replace(counts=weights if weighting.repeats else None)
    (estimates,) = linear_estimates(fit, rows, False, n - rank, errors)
    if weighting.cov_type == "classical" and n > rank:
        estimates = replace(estimates, cov_sqrt=float(np.sqrt(scale * (n - 1) / (n - rank))))
    if not family.estimates_dispersion:
        estimates = replace(estimates, df=np.inf)
    if not found.converged:
        estimates = replace(estimates, cov_sqrt=np.nan)
        warn(
            f"Newton's method did not converge in max_iter={max_iter}: its last step moved a "
            f"score by {found.last_step:.3g}, so there are no tests. Raise max_iter.",
            ConvergenceWarning,
        )
    review_clusters(weighting, estimates, [])
    is_separating = np.zeros(len(found.coef), np.bool_)
    is_separating[fit.unidentified] = found.has_vanished.any()
    is_separating &= found.coef != 0
    caution = _no_maximum(
        np.array(problem.terms.column_names)[is_separating], int(found.has_vanished.sum())
    )
    absorbed = panel.review(fit, rank, (rounding >= 1) & ~is_separating, is_separating)
    ratio = overdispersion(family, totals, rank)
    variance = (
        notice_variance(family, totals, ratio, True) if weighting.cov_type == "classical" else None
    )
    sums = MeanLikelihood.of(family, totals, scale, ratio, MemorySource(panel.rows), None)
    result = FitResult.of(
        problem, found.coef, 0.0,
        certificate=Certificate(
            n_iter=found.n_iter, rank=rank, separated=caution is not None,
            equation_residual=_proof(found.projection),
        ),
        mean_likelihood=sums,
        assumptions=weighting.assumptions(" ".join(filter(None, [caution, variance])) or None),
        inference=panel.inference(estimates, fit),
        **panel.sections(found.coef, found.effects, information, absorbed, None),
    )  # fmt: skip
    return replace(result, n_rows=len(y))


def _no_maximum(names: Any, n_rows: int) -> str | None:
    if not len(names):
        return None
    caution = (
        f"With the effects, {listing(names)} can single out {n_rows:,} rows whose targets are all "
        "0. The likelihood has no maximum, so those coefficients are arbitrarily large and have "
        "no tests. The other tests hold. Drop such a column, with those rows."
    )
    warn(caution)
    return caution
