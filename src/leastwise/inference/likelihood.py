"""The covariance of a maximum-likelihood fit, and the account of its separation."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from leastwise.core.errors import listing
from leastwise.core.families import GeneralizedFamily
from leastwise.core.path import dense_path
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.terms import Terms
from leastwise.core.types import Indices, Vector
from leastwise.data.encoding.encoder import Encoder
from leastwise.inference.estimates import Estimates, geometry
from leastwise.inference.sandwich import Sandwich, Scores, with_sandwich
from leastwise.solvers.factorization import invert_upper
from leastwise.solvers.likelihood.fit import LikelihoodFit


def likelihood_estimates(fit: LikelihoodFit) -> Estimates:
    """Give the parameters class by class, with the inverse information as their covariance."""
    (_, kept, skip, nulls) = geometry(fit.factorization)
    m, extra = len(fit.coef), fit.likelihood.n_intercepts - 1
    kept = np.append(np.arange(extra), extra + kept)
    nulls = np.hstack([nulls[:, :1].repeat(extra, 1), nulls])
    width = extra + skip + fit.factorization.n_columns
    inverse = invert_upper(fit.maximum.upper)
    places = (kept[:, None] + width * np.arange(m)).ravel()
    loading = np.zeros((m * width, len(inverse)))
    by_column = inverse.reshape(len(kept), m * len(inverse)) / np.sqrt(
        fit.factorization.total_weight
    )
    loading[places] = (fit.to_original[1 - skip :, 1 - skip :] @ by_column).reshape(inverse.shape)
    values = np.column_stack([fit.intercept.reshape(m, -1), fit.coef])[:, 1 - skip :].ravel()
    nulls = np.kron(np.eye(m), nulls).astype(np.float64)
    return Estimates(values, loading, places, skip * m + extra, nulls, 1.0, np.inf)


def class_scores(fit: LikelihoodFit, repeats: bool) -> Callable[[Rows], Scores]:
    models = dense_path(fit.coef, fit.intercept)

    def scores(piece: Rows) -> Scores:
        probabilities = softmax(np.pad(piece.predictions(models), ((0, 0), (1, 0))), axis=1)
        residuals = (piece.y[:, None] == np.arange(probabilities.shape[1])) - probabilities
        return Scores.of(
            residuals[:, 1:], probabilities[:, 0] * probabilities[:, 1], piece.weights, repeats
        )

    return scores


def mean_scores(
    fit: LikelihoodFit, family: GeneralizedFamily, repeats: bool
) -> Callable[[Rows], Scores]:
    model = dense_path(fit.coef, fit.intercept)

    def scores(piece: Rows) -> Scores:
        linear = piece.predictions(model)[:, 0]
        information = family.information(linear)
        residuals = family.pearson(piece.y, linear) * np.sqrt(information)
        return Scores.of(residuals[:, None], information, piece.weights, repeats)

    return scores


def robust_estimates(
    estimates: Estimates, fit: LikelihoodFit, rows: DataSource, sandwich: Sandwich,
    scores: Callable[[Rows], Scores],
) -> Estimates:  # fmt: skip
    loadings = np.split(estimates.loading, len(fit.coef))
    if (k := fit.likelihood.n_intercepts) > 1:  # each cut has an intercept, and they share slopes
        loadings = [estimates.loading[np.r_[cut, k : len(estimates.values)]] for cut in range(k)]
    return with_sandwich(
        estimates, rows, loadings, geometry(fit.factorization).loading, scores, sandwich
    )


def involved_columns(fit: LikelihoodFit) -> Indices:
    """Give the columns along which the likelihood rises for ever, the most involved first."""
    separation = fit.maximum.separation
    factorization = fit.factorization
    assert separation is not None
    sizes = np.abs(fit.to_original @ separation.direction)[fit.likelihood.n_intercepts :].max(
        axis=1
    )
    sizes *= factorization.scale[factorization.kept]
    order = np.argsort(-sizes, kind="stable")
    return np.asarray(factorization.kept[order[sizes[order] > 1e-3 * sizes.max(initial=0.0)]])


def explain_boundary(fit: LikelihoodFit, rows: DataSource, encoder: Encoder, terms: Terms) -> str:
    """Name the levels whose targets are all 0, or all 1, or else the columns that find them."""
    separation = fit.maximum.separation
    involved = involved_columns(fit)
    assert separation is not None
    top = fit.likelihood.family.target_range[1]
    sentences = []
    plain = len(terms) == len(encoder.by_term()) and not rows.is_wide
    for t in np.unique(terms.owners[involved]) if plain else ():
        *margins, ((v, full), *others) = encoder.by_term()[t]
        if margins or others or not (factor := encoder.variables[v]).is_factor:
            continue
        # The target's mean at each level follows from its products with the factor's columns.
        products = rows.moments().products(False)
        at = np.flatnonzero(terms.owners == t)
        mean = rows.moments().mean
        marks = factor.contrasts(full).toarray()
        known = np.column_stack([mean[[-1, *at]], np.append(mean[-1], products[-1, at])])
        known[0, 0] = 1.0
        shares, sums = np.linalg.lstsq(np.insert(marks, 0, 1.0, axis=1).T, known)[0].T
        for end, word in ((0.0, "zero"), (1.0, "1"))[: 1 + (top == 1)]:
            found = (np.abs(sums - end * shares) < 1e-11 * mean[-1]) & (shares > 1e-11)
            if found.any():
                levels = listing(np.array(factor.levels)[found])
                sentences.append(f"Wherever {factor.name!r} is {levels}, the target is {word}.")
    return " ".join(sentences) or (
        f"{listing(terms.column_names[j] for j in involved)} can single out {separation.share:.1%} "
        f"of the rows, in all of which the target is zero{' or 1' * (top == 1)}."
    )


def explain_separation(fit: LikelihoodFit, columns: list[str], classes: list[str]) -> str:
    """Name a column that separates a class alone, or else the columns that do so together."""
    separation = fit.maximum.separation
    factorization = fit.factorization
    assert separation is not None
    kind = "Complete" if separation.complete else "Quasi-complete"
    involved = involved_columns(fit)
    if fit.working_set is factorization.kept and (loss := fit.likelihood.on_rows):
        for j in involved[:100]:
            values = loss.matrix.take(np.array([j]))[0]
            stats = fit.likelihood.stats
            if found := _rule(values, loss.y, stats.mean[j], stats.scale[j], classes):
                return f"{kind} separation: column {columns[j]!r} alone {found}."
    return (
        f"{kind} separation: a combination of {listing(columns[j] for j in involved)} predicts "
        f"{separation.share:.0%} of the rows perfectly."
    )


def _rule(values: Vector, y: Vector, mean: float, scale: float, classes: list[str]) -> str | None:
    """Say which class the rows past some value of a standard column all have, or never have."""
    for has in (True, False):
        for sign, side in ((1, "above"), (-1, "below")):
            for k, name in enumerate(classes):
                past = sign * values[(y == k) == has]
                others = sign * values[(y == k) != has]
                if past.min() >= others.max() and past.max() > others.max():
                    edge = mean + scale * sign * others.max()
                    where = f"row where it is {side} {edge * (abs(edge) > 1e-12 * scale) + 0.0:.6g}"
                    if has:
                        return f"sets class {name!r} apart: every {where} has that class"
                    return f"rules out class {name!r}: no {where} has that class"
    return None
