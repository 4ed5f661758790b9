"""What the estimators that search among terms share: the rules, the criterion and the sizes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from leastwise.core.errors import InputError, listing, warn
from leastwise.core.limits import check_memory
from leastwise.core.path import CoefPath, models_at, with_facts
from leastwise.core.source import DataSource
from leastwise.core.terms import Terms
from leastwise.estimators.tuned import Tuned, cv_table, kept
from leastwise.inference.weights import as_observations
from leastwise.inputs.arguments import choice, integer
from leastwise.inputs.problem import Problem
from leastwise.results.sections import Tuning
from leastwise.solvers.selection.criteria import Criterion
from leastwise.solvers.selection.space import Rules, Space
from leastwise.tuning.curve import cross_validate
from leastwise.tuning.folds import Folds
from leastwise.tuning.scoring import held_out_loss

CRITERIA = ("auto", "bic", "ebic", "aic", "cv", "cp", "adj_r2")


def make_rules(terms: Terms, keep: Any) -> Rules:
    """Give the rules of a search. `keep` names terms or positions, and keeps their margins."""
    kept = np.zeros(len(terms), np.bool_)
    margins = terms.margins()
    places = {} if keep is None else {name: t for t, name in enumerate(terms.names)}
    for each in [] if keep is None else np.array(keep, dtype=object).ravel():
        place: Any = places.get(each) if isinstance(each, str) else each
        if isinstance(place, bool | np.bool_) or place not in range(len(terms)):
            raise InputError(
                f"keep has {each!r}, which is not the name or position of a term. The terms are "
                f"{listing(terms.names, 20)}."
            )
        kept[[int(place), *margins[int(place)]]] = True
    needs = {t: needed for t, needed in enumerate(margins) if needed}
    return Rules(np.append(0, terms.sizes.cumsum()), kept, needs)


def listed_models(n_best: Any, n_terms: int, n_numbers: int) -> int:
    """Check how many models to list, where each place on the list stores `n_numbers`."""
    count = min(integer("n_best", n_best, 1), 1 << min(n_terms, 62))
    check_memory(count * n_numbers, f"n_best={n_best:,}", "Ask for fewer models.")
    return count


@dataclass(frozen=True)
class Scope:
    """The criterion of a search, and the largest size that it may reach."""

    name: str
    max_size: int
    capped: bool
    """Whether `max_size` is a safeguard that the user did not ask for."""

    @classmethod
    def of(
        cls,
        rows: DataSource,
        rules: Rules,
        rank: int,
        name: str,
        size: Any = None,
        max_size: Any = None,
    ) -> "Scope":
        n = rows.total_weight
        n_kept = int(rules.keep.sum())
        crowded = rows.n_columns > n / 2
        name = name if name != "auto" else "ebic" if crowded else "bic"
        if size is not None:
            if not n_kept <= integer("size", size) <= rules.n_terms:
                raise InputError(f"size must be from {n_kept} to {rules.n_terms}, not {size}.")
            if max_size is not None and integer("max_size", max_size) < size:
                raise InputError(
                    f"size={size} is above max_size={max_size}. Give only one of them."
                )
            return cls(name, int(size), False)
        if max_size is not None:
            return cls(name, min(integer("max_size", max_size, n_kept), rules.n_terms), False)
        cap = max(int(min(n / np.log(max(n, 2.0)), rank / 2)), n_kept, 1)
        capped = crowded and cap < rules.n_terms
        return cls(name, cap if capped else rules.n_terms, capped)

    @property
    def ranking(self) -> str:
        """The criterion that ranks moves of unequal rank. Under "cv" it is AIC."""
        return "aic" if self.name == "cv" else self.name

    def criterion(self, space: Space, n_terms: int) -> Criterion:
        """Give the criterion for squared error."""
        n, variance = space.total_weight, np.nan
        if self.name == "cp":
            if (
                space.n_columns >= n
                or n - space.rank - space.fit_intercept <= 0
                or space.factorization is None
            ):
                raise InputError(
                    f"Cp needs the full model's estimate of the noise, which {space.n_columns:,} "
                    f'columns and {n:g} rows cannot give. Use criterion="ebic" or "cv".'
                )
            variance = space.rss(space.factorization.unexplained)[0] / (
                n - space.rank - space.fit_intercept
            )
        elif self.name == "adj_r2":
            variance = space.total * n / max(n - space.fit_intercept, 1e-9)
        return Criterion(self.ranking, n, n_terms, int(space.fit_intercept), True, variance or 1.0)

    def notice_size(self, size: int, wanted: int | None) -> None:
        """Warn if the chosen size is short of the one wanted, or was held back by the cap."""
        if wanted is not None and size < wanted:
            warn(
                f"The model has {size} terms and not size={wanted}, because it is exact already or "
                "no other term can be added to it."
            )
        if self.capped and size >= self.max_size:
            warn(
                f"The chosen model has {size} terms, which is the cap for data with so few rows to "
                "a column. A larger one may be better: set max_size to allow it."
            )


def by_size(path: CoefPath, sizes: Any) -> CoefPath:
    """Put the model with k terms at position k. A size that was not reached has NaN."""
    places = np.full(max(sizes) + 1, -1)
    places[sizes] = np.arange(len(sizes))
    if np.array_equal(places, np.arange(len(path))):
        return with_facts(path, size=places)
    path = models_at(path, places)
    absent = places < 0
    path.values[absent], path.intercepts[absent] = np.nan, np.nan
    blank = {
        name: np.where(absent, v.dtype != bool and np.nan, v) for name, v in path.facts.items()
    }
    return with_facts(
        with_facts(path, **(blank if absent.any() else {})), size=np.arange(len(places))
    )


class SearchBase(Tuned):
    """A model that is one point on a path, chosen by a criterion or by cross-validation."""

    _selects = True
    _criteria: ClassVar[tuple[str, ...]] = CRITERIA

    @property
    def _wanted_size(self) -> Any:
        return self.size

    @property
    def _splitter(self) -> Any:
        return super()._splitter if self.criterion == "cv" and self._wanted_size is None else None

    def _begin(self, problem: Problem) -> tuple[DataSource, Folds | None]:
        """Check the criterion. Give the rows, and the folds if it needs them."""
        choice("criterion", self.criterion, self._criteria)
        rows = problem.rows
        folds = self._folds(problem)
        if folds is None and self._wanted_size is None:
            rows = as_observations(rows, problem.is_table())
        return folds.whole if folds else rows, folds


def choose_by_folds(
    problem: Problem, path: CoefPath, folds: Folds, fit: Callable[[DataSource], CoefPath],
    progress: bool, rule: str = "min",
) -> tuple[int, Tuning]:  # fmt: skip
    """Repeat a search in every fold. Give the position that the rule chooses, and the losses."""
    runs = cross_validate(fit, folds, held_out_loss(None, problem.family), progress)
    losses = runs.curve.losses.take(np.arange(len(path)), axis=0, mode="clip")
    curve = replace(runs.curve, losses=losses)
    return curve.choose(rule), Tuning(cv_table(path, curve), runs=kept(runs))


def signed(name: str, values: Any) -> Any:
    """Give a criterion's values as people know them: adjusted R² is better when higher."""
    return -values if name == "adj_r2" else values
