"""Tables of average predictions, with errors by the delta method where a fit has a covariance."""

from dataclasses import replace

import numpy as np
import pandas as pd

from leastwise.core.types import Indices, Vector
from leastwise.effects.averaging import Average
from leastwise.inference.estimates import table_of
from leastwise.results.result import FitResult
from leastwise.results.sections import Posteriors


def tabulate(result: FitResult, level: float, averages: list[Average]) -> pd.DataFrame:
    """Give a row for each output and, within it, for each average."""
    if result.posteriors is not None:
        return _of_posteriors(result.posteriors, level, averages)
    if result.inference is None:
        return _estimates_alone(averages)
    result.inference.size.check(result.certificate.rank or 0)
    by_target = result.inference.estimates
    skip = int(not result.fit_intercept)
    gradients = np.array([each.gradients for each in averages])
    if result.absorption is not None:
        gradients[..., 1:] -= gradients[..., :1] * result.absorption.column_means
    if result.partial_sums is not None:
        gradients[..., 1:] -= gradients[..., :1] * result.partial_sums.mean_row
    n_cuts = 0
    if result.grades is not None:  # the gradients are by each cut's log-odds, which share slopes
        n_cuts, skip = gradients.shape[2], 0
        by_slope = gradients[..., 1:].sum(axis=2)
        gradients = np.concatenate([-gradients[..., 0], by_slope], axis=2)[:, :, None]
    tables = []
    for k, values in enumerate(np.array([each.values for each in averages]).T):
        estimates = by_target[k % len(by_target)]
        scores = _free_scores(result, k)
        lost = np.zeros(gradients.shape[-1] - skip, np.bool_)
        if result.certificate.separated and (blind := estimates.blind) is not None:
            # Separated rows add nothing to a derivative. A change in their own columns does.
            loading = estimates.loading
            lost = np.asarray(estimates.is_blind_to(loading).reshape(len(scores), -1).any(axis=0))
            estimates = replace(estimates, loading=loading - loading @ blind @ blind.T, blind=None)
        combinations = gradients[:, k, scores, skip:].reshape(len(values), -1)
        errors = estimates.std_errors(combinations)
        errors[lost.any() & (np.abs(values - values.round()) < 1e-7) & (values != 0)] = np.nan
        errors[[lost[(n_cuts or 1 - skip) + each.moved].any() for each in averages]] = np.nan
        if result.absorption is not None and result.absorption.absorbed_columns:
            is_absorbed = np.isin(result.terms.column_names, result.absorption.absorbed_columns)
            values = np.where(
                np.isnan(errors) & [is_absorbed[each.moved].any() for each in averages],
                np.nan,
                values,
            )
        tables.append(
            table_of(values, errors, estimates.df_along(combinations @ estimates.loading), level)
        )
    return pd.concat(tables, ignore_index=True)


def _of_posteriors(posteriors: Posteriors, level: float, averages: list[Average]) -> pd.DataFrame:
    """A column that the model has dropped has an effect of 0, with no error."""
    values = np.array([each.values for each in averages]).T
    errors = np.full(values.shape, np.nan)
    known = [i for i, each in enumerate(averages) if each.gradients is not None]
    for k in range(len(values) if known else 0):
        gradients = np.array([np.asarray(averages[i].gradients)[k] for i in known])
        errors[k, known] = posteriors.std_errors(list(gradients.swapaxes(0, 1)))
    errors[(errors == 0) & (values == 0)] = np.nan
    return table_of(values.ravel(), errors.ravel(), posteriors.residual_df, level)


def _free_scores(result: FitResult, output: int) -> Indices:
    """Give the rows of `coef` whose parameters a target's or a class's prediction rests on."""
    if result.grades is not None:
        return np.array([0])
    if result.class_likelihood is None or result.classes is None or len(result.classes) == 2:
        return np.array([output])
    return np.flatnonzero(result.classes != result.class_likelihood.reference)


def _estimates_alone(averages: list[Average]) -> pd.DataFrame:
    values: Vector = np.array([each.values for each in averages]).T.ravel()
    return pd.DataFrame({"estimate": values})
