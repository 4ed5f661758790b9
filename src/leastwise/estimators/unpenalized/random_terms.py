"""From a problem with random terms to its `FitResult`, with what must be said of it."""

from dataclasses import replace

import numpy as np

from leastwise.core.errors import ConvergenceWarning, InputError, listing, warn
from leastwise.core.families import GeneralizedFamily
from leastwise.core.limits import check_matrix_size
from leastwise.core.options import option
from leastwise.core.rows import Rows
from leastwise.core.types import Matrix, Vector
from leastwise.estimators.unpenalized.inferential import warn_of_dependence
from leastwise.inference.estimates import Estimates, geometry
from leastwise.inference.likelihood import explain_boundary
from leastwise.inference.weights import SampleSize, assumed_type
from leastwise.inputs.problem import Problem
from leastwise.inputs.structured import RandomRows
from leastwise.results.group_effects import RandomEffects
from leastwise.results.result import FitResult, Inference
from leastwise.results.sections import Assumptions, Certificate, MixedLikelihood
from leastwise.solvers.factorization import Factorization, factorize, invert_upper
from leastwise.solvers.least_squares import shortest
from leastwise.solvers.likelihood.fit import maximum_likelihood
from leastwise.solvers.mixed.fit import SETTLED, MixedFit, fit_mixed
from leastwise.solvers.mixed.layout import RandomDesign

_FEW_GROUPS = 5
_OVERDISPERSED, _SURE = 1.5, 5.0  # a ratio of variances, and its excess in standard errors


def fit_random_terms(
    problem: Problem, fit_intercept: bool, weight_type: str, max_iter: int
) -> FitResult:
    if problem.cluster_names:
        raise InputError(
            "A mixed model has no cluster-robust errors. Give each cluster a random term, as in "
            '"y ~ x + (1 | g)".'
        )
    kind = _weight_type(problem, weight_type)
    size = SampleSize.of(problem.rows, kind)
    rows, family = problem.rows.batch, problem.family
    random = list(problem.structured.random) if problem.structured else []
    for term in random:
        _check_term(term, size.n if family.is_quadratic else np.inf)
    check_matrix_size(rows.n_columns)
    factorization = factorize(problem.rows, fit_intercept)
    rank = len(factorization.kept) + bool(fit_intercept)
    if size.n <= rank and random:
        raise InputError(
            f"A mixed model needs more rows than its {rank:,} fixed coefficients. Drop terms."
        )
    X = _orthonormal(rows, factorization)
    centre = float(factorization.target_mean[0]) * family.is_quadratic
    rows = rows.with_target(rows.all_y - centre)
    start = (
        (rows.y if family.is_quadratic else _plain_scores(problem, fit_intercept, max_iter))
        * rows.weights
        @ X
    )
    designs = [RandomDesign(term.grouped.codes, term.values) for term in random]
    fit = fit_mixed(rows, X, designs, family, start, max(size.n, rank + 1), max_iter)
    fit = replace(fit, scores=fit.scores + centre)
    warn_of_dependence(problem, factorization.unidentified, rank)

    # In these coordinates the coefficients are uncorrelated, and the loading stays triangular.
    root = np.asarray(np.linalg.cholesky(fit.covariance[::-1, ::-1]), np.float64)[::-1, ::-1]
    inverse = invert_upper(root)
    shape = geometry(factorization)
    basic = shape.loading @ fit.fixed
    skip = shape.n_intercepts
    (coef,) = shortest(factorization, basic[None, skip:], False)
    intercept = float(centre + basic[:skip].sum() + (basic[skip:] - coef) @ factorization.mean)
    moves = None if fit.covariance_moves is None else inverse @ fit.covariance_moves @ inverse.T
    estimates = Estimates(
        np.append([intercept] * skip, coef), *shape._replace(loading=shape.loading @ root),
        1.0 if size.n > rank else np.nan,
        size.n - rank if family.is_quadratic else np.inf, covariance_moves=moves,
    )  # fmt: skip
    groups = tuple(
        RandomEffects(
            "random", term.grouped.groups, each.effects, slopes=term.slopes, root=each.root,
            conditional=each.conditional, shifts=each.shifts @ root,
        )
        for term, each in zip(random, fit.terms, strict=True)
    )  # fmt: skip
    sums = _sums(problem, fit, X, random, kind, factorization)
    is_weighted = problem.rows.is_weighted
    cautions = [*_cautions(random, fit), *_overdispersion(problem, fit, size.n, rank)]
    for caution in cautions:
        warn(caution)
    if not fit.gap <= SETTLED:
        warn(
            f"The mixed model did not converge in max_iter={max_iter}: minus twice its "
            f"log-likelihood may be {fit.gap:.3g} above the minimum. Raise max_iter, or simplify "
            "the random terms.",
            ConvergenceWarning,
        )
    return FitResult.of(
        problem, coef, intercept,
        certificate=Certificate(n_iter=max(fit.n_iter, 1), rank=rank, criterion_gap=fit.gap),
        mixed_likelihood=sums,
        assumptions=Assumptions(kind, "classical", 1.0, " ".join(cautions) or None),
        inference=Inference([estimates], size, is_weighted, factorization.correlations),
        groups=groups,
    )  # fmt: skip


def _weight_type(problem: Problem, wanted: str) -> str:
    kind = (
        assumed_type(problem.rows, problem.family, problem.is_table())
        if wanted == "auto"
        else wanted
    )
    if kind != "sampling":
        return kind
    warn(
        "The weights are taken for precisions, each of which divides its row's variance. A mixed "
        f"model cannot allow for survey weights. {option('weight_type', 'frequency')} takes them "
        "for repeats."
    )
    return "precision"


def _check_term(term: RandomRows, n: float) -> None:
    """`n` is the number of rows, if they have a variance of their own."""
    groups = term.grouped.groups
    width = term.values.shape[1]
    if len(groups) < 2:
        raise InputError(
            f"{groups.name!r} has one level, and a random term needs several. Leave it out."
        )
    if len(groups) * width >= n:
        raise InputError(
            f"The random term of {groups.name!r} has {len(groups) * width:,} effects for {n:,.0f} "
            "rows, so its variance cannot be told from theirs. Use groups that have more rows, "
            "or fewer slopes."
        )
    lengths = np.linalg.norm(term.values, axis=0)
    if np.linalg.matrix_rank(term.values / np.where(lengths > 0, lengths, 1.0), 1e-10) < width:
        raise InputError(
            f"The random slopes of {groups.name!r}, {listing(term.slopes.names)}, are constant or "
            "linear combinations of one another. Remove the redundant ones."
        )


def _orthonormal(rows: Rows, factorization: Factorization) -> Matrix:
    """Give the columns in the coordinates of `geometry`."""
    whitened = factorization.location.multiply(rows.matrix(), factorization.whitening)
    ones = np.ones((len(rows), int(factorization.fit_intercept)))
    return np.asarray(np.hstack([ones, whitened]) / np.sqrt(factorization.total_weight))


def _plain_scores(problem: Problem, fit_intercept: bool, max_iter: int) -> Vector:
    """Give the scores of the fit with no random term, which must have a maximum."""
    rows = problem.rows.batch
    plain = maximum_likelihood(
        problem.rows, problem.family, fit_intercept, max(max_iter, 200), True
    )
    if plain.maximum.separation is not None:
        cause = explain_boundary(plain, problem.rows, problem.encoder, problem.terms)
        raise InputError(
            f"{cause} The likelihood has no maximum. Merge such a level with another, drop such a "
            "column, or make it a random term."
        )
    return np.asarray(rows.matrix() @ plain.coef[0] + plain.intercept[0])


def _sums(
    problem: Problem, fit: MixedFit, X: Matrix, random: list[RandomRows], kind: str,
    factorization: Factorization,
) -> MixedLikelihood:  # fmt: skip
    rows, family = problem.rows.batch, problem.family
    y, weights = rows.y, rows.weights
    scores = fit.scores + rows.offset
    deviance = float(weights @ family.deviance(y, scores[:, None])[:, 0])
    if isinstance(family, GeneralizedFamily):
        likelihood = family.likelihood_sum(y, scores, weights) + (deviance - fit.criterion) / 2
    else:  # the restricted likelihood depends on the columns' units
        shape = geometry(factorization)
        likelihood = np.log(np.abs(shape.loading[shape.kept].diagonal())).sum() - fit.criterion / 2
        likelihood += np.log(weights).sum() / 2 * (kind == "precision")
    shares = weights / weights.sum()
    fixed = X @ fit.fixed
    variances = [
        shares @ (fixed - shares @ fixed) ** 2,
        sum(
            shares @ np.sum((term.values @ each.root) ** 2, axis=1)
            for term, each in zip(random, fit.terms, strict=True)
        ),
        fit.dispersion * (len(y) / weights.sum() if kind == "precision" else 1.0),
    ]
    sums = [weights.sum(), weights @ y, weights @ y**2, weights @ rows.offset**2]
    return MixedLikelihood(
        float(likelihood), fit.dispersion, deviance, np.array(variances), np.array(sums)
    )


def _cautions(random: list[RandomRows], fit: MixedFit) -> list[str]:
    found = []
    for term, each in zip(random, fit.terms, strict=True):
        groups, names = term.grouped.groups, term.slopes.names
        if not each.root.any():
            found.append(
                f"The variance of {listing(names)} between the groups of {groups.name!r} is "
                "estimated at 0: they differ no more than chance would make them, so their "
                "effects are all 0."
            )
        elif each.is_singular:
            found.append(
                f"Between the groups of {groups.name!r}, some combination of {listing(names)} has "
                "a variance of 0, so a correlation may be 1 or -1. The data supports fewer "
                "slopes."
            )
        if len(groups) < _FEW_GROUPS:
            found.append(
                f"{groups.name!r} has only {len(groups)} groups, so its variance is poorly known."
            )
    if fit.is_flat:
        found.append(
            "Other variances fit just as well, so these are arbitrary. Two random terms may have "
            "the same groups, or a fixed term may already tell the groups apart. Remove one."
        )
    return list(dict.fromkeys(found))


def _overdispersion(problem: Problem, fit: MixedFit, n: float, rank: int) -> list[str]:
    rows, family = problem.rows.batch, problem.family
    if not isinstance(family, GeneralizedFamily) or (family.has_trials and not (rows.y % 1).any()):
        return []
    ratio = rows.weights @ family.pearson(rows.y, fit.scores + rows.offset) ** 2 / max(n - rank, 1)
    if ratio < max(_OVERDISPERSED, 1 + _SURE * np.sqrt(2 / n)):
        return []
    return [
        f"Within its groups the target varies {ratio:,.3g} times as much as the {family.name} "
        "family assumes, so the standard errors are too small. Add a column that numbers the "
        "rows, and give it a random term."
    ]
