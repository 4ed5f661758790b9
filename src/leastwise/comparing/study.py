"""What a comparison was run on."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from leastwise.comparing.nested_folds import NestedFolds
from leastwise.comparing.planning import Budget
from leastwise.fitting.methods import Method
from leastwise.preparing.dataset import Dataset


@dataclass(frozen=True)
class Study:
    """The data of a comparison, and the arguments that are not part of its specification."""

    dataset: Dataset
    scored: Dataset
    """The rows that the folds cut."""
    datasets: dict[str, Dataset]
    """By method. They differ where a method has a formula of its own."""
    contestants: dict[str, Method]
    target: str
    methods: Any
    cv: int | None
    random_state: Any
    time_ordered: bool
    n_jobs: int | None
    budget: Budget
    monotone: Any
    costs: tuple[float, float] | None
    has_event: bool
    """Whether the event was named apart from the target."""

    @property
    def nested(self) -> NestedFolds:
        return self.budget.nested

    def python_call(self) -> str:
        family = self.dataset.spec.family
        named_family = family.name if family and family.kind != "survival" else None
        given = asdict(replace(self.dataset.spec, family=None)) | {"family": named_family}
        given |= {
            "methods": self.methods,
            "cv": self.cv,
            "monotone": self.monotone,
            "costs": self.costs,
        }
        given |= {"random_state": self.random_state, "time_ordered": self.time_ordered}
        target = self.dataset.spec.target_or_formula if self.has_event else self.target
        del given["target_or_formula"], given["finds_subjects"]
        named = [
            f"{name}={value!r}" for name, value in given.items() if value not in (None, [], ())
        ]
        return f"lw.compare(data, {target!r}, {', '.join(named)})"
