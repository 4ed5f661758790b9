"""The response Surv(time, event), or Surv(entry, time, event), with the strata of its formula."""

import ast
import re
import shlex
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, listing
from leastwise.core.options import either
from leastwise.data.columns import frames
from leastwise.data.columns.dates import words_of
from leastwise.data.formulas.expressions import Expression
from leastwise.data.formulas.variables import Variable, sources_of

_HAPPENED = {"1", "true", "t", "yes", "y", "event", "dead", "died", "death", "deceased", "failed"}
_HAPPENED |= {"failure", "relapse", "relapsed", "churn", "churned"}
_CENSORED = {"0", "false", "f", "no", "n", "none", "no event", "censored", "alive", "living"}
_CENSORED |= {"active"}
_MOST_OUTCOMES = 10


def is_survival(text: object) -> bool:
    return bool(re.match(r"\s*Surv\(", str(text)))


def says_censored(name: str) -> bool:
    """Say whether a column's name means that it marks the rows with no event."""
    return words_of(name) in ("censored", "is censored", "right censored")


def event_label(name: str, values: "pd.Series[Any]") -> str:
    """Give the value that marks an event. As in R, that is 2 where the values are 1 and 2."""
    labels = {frames.label(each) for each in values.dropna().unique()}
    happened = [each for each in labels if each.casefold() in _HAPPENED]
    others = [each for each in labels if each.casefold() not in _CENSORED]
    if labels in ({"1", "2"}, {"2"}):
        return "2"
    if len(labels) <= 2 and len(others) <= 1:
        return others[0] if others else "1"
    if len(labels) == 2 and len(happened) == 1 and happened != ["1"]:
        return happened[0]
    if len(labels) > _MOST_OUTCOMES:
        raise InputError(
            f"The event {name!r} has {len(labels):,} different values, and needs two. If it is the "
            "time, swap them: the time comes first, or is the target."
        )
    last = max(labels)
    test = f"{quoted(name)} == {last if last.isdecimal() else repr(last)}"
    example = either(f"Surv(time, {test})", f"--event {shlex.quote(test)}")
    raise InputError(
        f"The event {name!r} has the values {listing(sorted(labels), 6)}, and needs 0 and 1, or "
        f"true and false. Say which is the event, as in {example}."
    )


def quoted(name: str) -> str:
    return name if name.isidentifier() else f"`{name}`"


def _arguments(text: str) -> list[str]:
    """Give those of a call, each as a formula would have it."""
    call = Expression(text).parse()
    if not isinstance(call, ast.Call) or call.keywords:
        raise InputError(f"Cannot read {text!r}. Give its arguments in order, without names.")
    return list(map(ast.unparse, call.args))


def _variable(text: str) -> Variable:
    expression = Expression.of(text)
    node = expression.parse()
    is_quoted = isinstance(node, ast.Call) and ast.unparse(node.func) == "Q"
    is_plain = is_quoted or isinstance(node, ast.Name | ast.Attribute)
    return Variable(expression.sources[0]) if is_plain else expression


def strata_of(text: str) -> list[str]:
    """Give the columns of a term such as strata(a, b)."""
    variables = list(map(_variable, _arguments(text)))
    if not variables or any(type(each) is not Variable for each in variables):
        raise InputError(f"{text!r} must name columns. Compute the strata beforehand, as one.")
    return sources_of(variables)


@dataclass
class Surv(Variable):
    """`state` has the columns of the `strata` and, once it is learnt, the label of an `event`."""

    state: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, text: str) -> "Surv":
        found = cls(text)
        if len(found.parts) not in (2, 3):
            raise InputError(
                "Write Surv(time, event) or, for delayed entry, Surv(entry, time, event)."
            )
        event = found.parts[-1]
        if type(event) is Variable and says_censored(event.name):
            raise InputError(
                f"Surv() takes the event, and {event.name!r} is named like its opposite. Say which "
                f"value is the event, as in Surv(time, {quoted(event.name)} == 0)."
            )
        return found

    @property
    def parts(self) -> list[Variable]:
        return list(map(_variable, _arguments(self.name)))

    @property
    def strata(self) -> list[str]:
        return list(self.state.get("strata", ()))

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys([*sources_of(self.parts), *self.strata]))

    def unlearnt(self) -> "Surv":
        return Surv(self.name, state={"strata": self.strata})

    def learn(self, frame: pd.DataFrame) -> None:
        event = self.parts[-1]
        self.state = self.state | {"event": event_label(event.name, self._events(frame))}

    def _events(self, frame: pd.DataFrame) -> "pd.Series[Any]":
        values = pd.Series(np.ravel(self.parts[-1].evaluate(frame)), frame.index).infer_objects()
        return values.astype(np.int8) if values.dtype == bool else values

    def stratum(self, frame: pd.DataFrame) -> "pd.Series[Any]":
        columns = [frame[name].map(frames.label, "ignore").astype(object) for name in self.strata]
        return reduce(lambda first, second: first + ", " + second, columns)

    def evaluate(self, frame: pd.DataFrame) -> Any:
        """Give a frame of any entry, the time, the event and any strata, as `fit` takes it."""
        *times, event = self.parts
        for each in times:
            if type(each) is Variable and frame[each.name].dtype.kind == "M":
                raise InputError(
                    f"{each.name!r} holds dates, and the time must count from each row's start. "
                    f"Subtract that in a formula, as in Surv({quoted(each.name)} - start, event)."
                )
        codes, values = pd.factorize(self._events(frame))
        happened = self.state.get("event") or event_label(event.name, pd.Series(values))
        marks = np.array([*(frames.label(each) == happened for each in values), np.nan])
        found = pd.DataFrame(
            np.column_stack([*(each.read(frame)[:, 0] for each in times), marks[codes]]),
            frame.index,
            [each.name + " " * k for k, each in enumerate([*times, event])],
        )
        return found.assign(strata=self.stratum(frame)) if self.strata else found
