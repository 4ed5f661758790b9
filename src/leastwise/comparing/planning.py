"""Choose the methods that suit the data, and leave out any that would dominate the time."""

from collections.abc import Sequence
from dataclasses import dataclass

from leastwise.comparing.nested_folds import NestedFolds
from leastwise.comparing.recommendation import BASELINE
from leastwise.core.errors import Weight, in_words, warn_of_one
from leastwise.core.options import option
from leastwise.core.processes import can_fork
from leastwise.fitting.costs import Size
from leastwise.fitting.methods import LASSOS, METHODS, Method, find_method
from leastwise.inputs.problem import Problem

_AFFORDABLE = 10.0  # the cost up to which a method always runs
_WORTH_CURVES = 120.0  # the same for the additive models, for which no other method can stand in
_DEAREST = 1.25  # beyond that, the most that it may cost for each unit that the lasso does
_BRIEF, _BRIEF_SEARCH = 0.008, 0.15  # a search spends more of its time in Python
_WORTH_FORKS = 0.5
_MOST_FORKED = 5_000_000  # cells. On more, threads spend little time in Python, and share more


@dataclass(frozen=True)
class Budget:
    """What methods cost on some data and its folds."""

    size: Size
    nested: NestedFolds
    varies: bool
    """Whether the design is learnt from each training set, so that none shares its fits."""

    def cost(self, method: Method) -> float:
        return self.cost_on(method, [None, *self.nested.tested])

    def cost_on(self, method: Method, folds: Sequence[int | None]) -> float:
        """Count what some folds add to those before them. None stands for the fit to all rows."""
        return sum(self._n_fits(method, k) for k in folds) * method.cost(self.size)

    def _n_fits(self, method: Method, fold: int | None) -> int:
        nested, count = self.nested, len(self.nested.folds)
        if not method.shares_folds:
            return 1
        if self.varies:
            return 1 + len(nested.inner(range(count) if fold is None else nested.training(fold)))
        if nested.time_ordered:
            return count * (fold is None)
        return 1 + count if fold is None else count - 1 - fold  # one without each later fold

    def forks(self, methods: Sequence[Method]) -> bool:
        """Say whether processes suit the work. A user's estimator may not survive a fork."""
        size = self.size
        is_ours = not any(method.as_given for method in methods)
        is_worth = sum(map(self.cost, methods)) > _WORTH_FORKS
        is_small = size.in_memory and size.n * size.n_terms <= _MOST_FORKED
        return is_ours and is_worth and is_small and can_fork()

    def threads(self, methods: Sequence[Method]) -> int | None:
        """Give 1 where fits are so brief that threads would only wait for Python's lock."""
        brief = [_BRIEF if method.shares_folds else _BRIEF_SEARCH for method in methods]
        small = self.size.n * self.size.p <= 100_000
        costs = [method.cost(self.size) for method in methods]
        return 1 if small and all(map(float.__lt__, costs, brief)) else None


def choose_methods(methods: Sequence[str] | None, problem: Problem, budget: Budget) -> list[str]:
    family, size = problem.family, budget.size
    if methods is not None:
        names = [methods] if isinstance(methods, str) else list(dict.fromkeys(methods))
        return [name for name in names if name != BASELINE and find_method(name, family)]
    names = []
    most = max(_AFFORDABLE, _DEAREST * budget.cost(METHODS[LASSOS[family.kind]]))
    levels = f" (one term has {size.widest:,})" * (size.widest > 20)
    skipped: dict[str, list[str]] = {}
    for name, method in METHODS.items():
        if not method.suits(problem):
            continue
        if method.tuned()._passes == "several" and not problem.rows.rereadable:
            why = "it needs several passes, and this stream can be read only once"
        elif size.n_terms > method.max_terms:
            why = f"{size.n_terms:,} terms are too many to finish in reasonable time"
        elif budget.cost(method) > max(most, _WORTH_CURVES * method.own_folds):
            why = f"it would be slow on {size.n:,} rows by {size.p:,} columns{levels}"
        else:
            names.append(name)
            continue
        skipped.setdefault(why, []).append(name)
    for why, some in skipped.items():
        if len(some) > 1:
            why = why.replace("it would", "each would")
        verb = "are" if len(some) > 1 else "is"
        lead = "{}." + f" To run a method anyway, name it in {option('methods')}." * (
            "stream" not in why
        )
        item = f"{in_words(some)} {verb} left out: {why}"
        warn_of_one(lead.format(item), lead, item, Weight.OF_METHODS)
    return names
