"""Bayesian selection and model averaging."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaln, logit

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError
from leastwise.core.limits import check_matrix_size
from leastwise.core.terms import Terms
from leastwise.estimators.regressor import Regressor
from leastwise.estimators.search.base import listed_models, make_rules
from leastwise.inference.weights import as_observations
from leastwise.inputs.arguments import choice, integer, number, per_column
from leastwise.inputs.problem import Problem
from leastwise.results.result import FitResult
from leastwise.results.sections import (
    Certificate,
    Posterior,
)
from leastwise.solvers.selection.bayes import Prior
from leastwise.solvers.selection.enumeration import MAX_TERMS, MODEL_SECONDS, enumerate_models
from leastwise.solvers.selection.sampling import sample_models, step_seconds
from leastwise.solvers.selection.space import Rules, Space

_FEW_TERMS, _EXPECTED_SIZE = 22, 5


@documented
@dataclass(eq=False, repr=False)
class BayesianSelection(Regressor):
    """Average least squares over all subsets of terms, each weighted by its posterior probability.

    Within a model the coefficients have Zellner's prior::

        N(0, g * sigma² * inverse(X'X))

    A factor moves whole, and an interaction enters only with its main effects. Nearly equal
    columns share their probability, so each can look weak although one of them is needed.
    `coef_` and `intercept_` are posterior means over all models.

    Parameters
    ----------
    g : float
        The scale of the prior. The default is the number of rows.
    model_prior : {"auto", "uniform", "beta-binomial"}, float, array-like or dict
        "uniform" gives every model the same probability, and "beta-binomial" every size.
        "auto" is uniform unless there are over 22 terms, and under two rows to each. It then
        expects a model of about five terms. Otherwise give the prior probability of inclusion, as
        one value, one for each term, or a dict by name.
    method : {"auto", "enumerate", "mcmc"}
        Enumeration is exact, and its time doubles with each term. "mcmc" runs four Markov
        chains. "auto" enumerates up to 22 terms.
    n_best : int
        The number of models to list in `top_models_`.
    max_iter : int
        The number of steps in each chain. The default is 2,000 for each term, kept between
        50,000 and 500,000.
    random_state : int
        The seed of the Markov chains.

    Attributes
    ----------
    coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    coef_std_ : ndarray
        The posterior standard deviation of each coefficient.
    inclusion_probabilities_ : pandas.Series
        The posterior probability that each term is in the model.
    inclusion_errors_ : pandas.Series
        The Monte Carlo standard error of each of those probabilities.
    selected_ : list of str
        The median-probability model, whose terms are more likely in than out.
    top_models_ : pandas.DataFrame
        The `terms` and the `probability` of the likeliest models.
    method_ : str
        The method that was used, "enumerate" or "mcmc".
    n_iter_

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:diabetes")
    >>> y = X.pop("progression")
    >>> lw.BayesianSelection().fit(X, y).inclusion_probabilities_[:3].round(2).to_dict()
    {'age': 0.05, 'sex': 0.98, 'bmi': 1.0}
    """

    g: float | None = None
    _: KW_ONLY
    model_prior: Any = "auto"
    method: str = "auto"
    keep: Any = None
    n_best: int = 10
    max_iter: int | None = None
    fit_intercept: bool = True
    n_jobs: int | None = None
    random_state: Any = 0
    progress: bool = False

    _selects = True

    def _fit(self, problem: Problem) -> FitResult:
        rows = as_observations(problem.rows, problem.is_table())
        terms = problem.terms
        check_matrix_size(rows.n_columns)
        if rows.total_weight - self.fit_intercept <= 2:
            raise InputError(
                f"The posterior has no variance with {rows.total_weight:g} rows "
                f"(n_samples={len(rows)}). It needs at least {3 + self.fit_intercept}."
            )
        rules, prior = self._prior(terms, rows.total_weight)
        space = Space(rows, self.fit_intercept)
        n_best = listed_models(self.n_best, len(terms), len(terms) + 30)
        n_free = int(np.sum(~rules.keep & ~prior.banned))
        method = choice("method", self.method, ("auto", "enumerate", "mcmc"))
        most = 22
        usual = int(np.clip(2000 * n_free, 50_000, 500_000))
        if problem.effort is not None:
            most = min(most, int(np.log2(problem.effort / MODEL_SECONDS)))
            usual = min(usual, max(int(problem.effort / step_seconds(space.rank)), 50 * n_free))
        feasible = n_free <= (most if method == "auto" else MAX_TERMS) and len(terms) < 63
        if method == "enumerate" and not feasible:
            raise InputError(
                f"{len(terms)} terms are too many to enumerate: the limit is {MAX_TERMS}. "
                'Use method="mcmc".'
            )
        if method != "mcmc" and feasible:
            method, n_iter = "enumerate", 2**n_free
            posterior = enumerate_models(space, rules, prior, n_best, self.progress)
        else:
            method = "mcmc"
            n_iter = integer("max_iter", self.max_iter or usual, 1)
            rng = np.random.default_rng(self.random_state)
            posterior = sample_models(
                space, rules, prior, n_best, n_iter, rng, self.progress, terms.names
            )
        norm = space.stats.target_norm
        everything = np.arange(rows.n_columns)
        std = np.sqrt(np.maximum(posterior.square - posterior.mean**2, 0.0))
        moments = space.path(everything, norm * np.array([posterior.mean, std]))
        names = terms.names
        index = pd.Index(terms.names, name="term")
        inclusion = pd.Series(np.minimum(posterior.inclusion, 1.0), index)
        top = [
            (tuple(names[t] for t in model), probability) for model, probability in posterior.models
        ]
        summary = Posterior(
            method=method,
            coef_std=moments.coef(1),
            selected=median_model(inclusion),
            inclusion_probabilities=inclusion,
            inclusion_errors=pd.Series(posterior.errors, index),
            top_models=pd.DataFrame(top, columns=["terms", "probability"]),
        )
        model = moments.coef(0), moments.intercept(0)
        return FitResult.of(
            problem, *model, certificate=Certificate(n_iter=n_iter), posterior=summary
        )

    def _prior(self, terms: Terms, n: float) -> tuple[Rules, Prior]:
        g = n if self.g is None else number("g", self.g, exclusive=True)
        rules = make_rules(terms, self.keep)
        probabilities = np.full(len(terms), 0.5)
        by_size = np.zeros(len(terms) + 1)
        if not isinstance(self.model_prior, str):
            by_column = per_column("model_prior", self.model_prior, terms, 0.5)
            probabilities = by_column[rules.starts[:-1]]
            if not np.array_equal(by_column, probabilities[terms.owners], equal_nan=True):
                raise InputError("A term moves whole, so give model_prior by term, not by column.")
            if not ((probabilities >= 0) & (probabilities <= 1)).all():
                raise InputError("model_prior must hold probabilities, from 0 to 1.")
            rules = make_rules(terms, np.flatnonzero(rules.keep | (probabilities == 1)))
        else:
            name = choice("model_prior", self.model_prior, ("auto", "uniform", "beta-binomial"))
            sizes = np.arange(np.sum(~rules.keep) + 1)
            if name == "beta-binomial" or (name == "auto" and sizes[-1] > max(n / 2, _FEW_TERMS)):
                against = sizes[-1] / _EXPECTED_SIZE if name == "auto" else 1.0
                by_size[-len(sizes) :] = betaln(sizes + 1, sizes[-1] - sizes + against)
        banned = (probabilities == 0) & ~rules.keep
        return rules, Prior(
            g, logit(np.where(rules.keep | banned, 0.5, probabilities)), by_size, banned
        )


def median_model(inclusion: "pd.Series[float]") -> list[str]:
    return list(inclusion.index[inclusion > 0.5 + 1e-12])
