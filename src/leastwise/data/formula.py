"""A formula, such as "y ~ . - id + log(x) + a:b", as a response and a list of terms."""

import re
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from leastwise.core.errors import InputError
from leastwise.core.types import Indices
from leastwise.data.encoding import Encoder
from leastwise.data.expressions import Expression
from leastwise.data.frames import GAP_LEVEL, filled, holds_levels, typical_value
from leastwise.data.variables import Variable, sources_of

MAX_TERMS = 20_000
MAX_LENGTH = 100_000
_STAND_IN = "__response__"


@dataclass(frozen=True)
class Formula:
    response: Variable
    variables: list[Variable]
    terms: list[list[int]]
    intercept: bool = True
    mentioned: tuple[str, ...] = ()
    """The plain names in its text. A misspelt "- id" must not pass for a removal."""

    @classmethod
    def of_columns(cls, target: str, predictors: list[str]) -> "Formula":
        """Give the formula with each predictor as a term."""
        if not predictors:
            raise InputError(f"No column is left to predict {target!r} from. Add a predictor.")
        terms = [[v] for v in range(len(predictors))]
        return cls(Variable(target), [Variable(name) for name in predictors], terms)

    @property
    def sources(self) -> list[str]:
        variables = [self.response, *self.variables]
        return list(dict.fromkeys(name for variable in variables for name in variable.sources))

    def learn(self, frame: pd.DataFrame, train: Indices | None, missing: str) -> Encoder:
        """Learn transforms and fill values from the rows `train`, or all.

        Levels come from all rows, so that one absent from a training set is only a column of 0.
        """
        variables = [replace(variable) for variable in self.variables]
        fills = {}
        for name in sources_of(variables) if missing != "drop" else ():
            whole = frame[name]
            column = whole if train is None else whole.iloc[train]
            if whole.isna().all():
                raise InputError(f"Column {name!r} is empty, so it cannot be filled. Drop it.")
            if missing == "keep" and whole.hasnans and holds_levels(name, whole):
                fills[name] = GAP_LEVEL
            else:
                fills[name] = typical_value(name, whole if column.isna().all() else column)
        frame = filled(frame, fills)
        training = frame if train is None else frame.iloc[train]
        for variable in variables:
            variable.learn(training if variable.learns else frame)
        return replace(Encoder.of_terms(variables, self.terms, self.intercept), fills=fills)


def parse_formula(text: str, available: list[str]) -> Formula:
    """Read a formula, in which "." stands for the `available` columns other than the response."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    if not isinstance(text, str) or "~" not in text or len(text) > MAX_LENGTH:
        raise InputError(
            f'A formula is text such as "y ~ a + b", of at most {MAX_LENGTH:,} characters.'
        )
    # formulaic would evaluate the left side to find its columns, so it sees only the right.
    tildes = [
        match.start() for match in re.finditer(r"""`[^`]*`|"[^"]*"|'[^']*'|(~)""", text) if match[1]
    ]
    if len(tildes) != 1:
        raise InputError("A formula has one ~, between its response and its terms.")
    response = _response(text[: tildes[0]].strip())
    right = f"{_STAND_IN} {text[tildes[0] :]}"
    available = [name for name in available if name not in response.sources]
    parser = DefaultFormulaParser(feature_flags={"twosided"})
    key = "__formulaic_variables_available__"
    try:
        _count_terms(parser.get_ast(right, context={key: available}), len(available))
        sides: Any = parser.get_terms(right, context={key: available})
        terms = sorted(sides.rhs, key=lambda term: term.degree)
    except InputError:
        raise
    except (
        FormulaicError,
        SyntaxError,
        AttributeError,
        LookupError,
        ValueError,
        RecursionError,
    ) as error:
        reason = str(error).split("\n")[0]
        raise InputError(
            f'Cannot read the formula {text[:200]!r}: {reason} Write it as "y ~ a + b", with '
            "`backticks` around names that hold spaces or symbols."
        ) from error
    products = []
    variables: dict[str, tuple[int, Variable]] = {}
    for term in terms:
        if str(term) != "1":
            for factor in term.factors:
                variables.setdefault(factor.expr, (len(variables), _variable(factor)))
            products.append([variables[factor.expr][0] for factor in term.factors])
    if not products:
        raise InputError("The formula has no predictor. Add one on the right of ~.")
    if response.name in variables:
        raise InputError(f"{response.name!r} is on both sides of the formula. Remove it from one.")
    intercept = any(str(term) == "1" for term in terms)
    names = tuple(
        token.token
        for token in parser.get_tokens(right)
        if token.kind and token.kind.value == "name" and token.token != _STAND_IN
    )
    return Formula(
        response, [variable for _, variable in variables.values()], products, intercept, names
    )


def _response(text: str) -> Variable:
    if re.fullmatch(r"`[^`]*`|[\w.]+", text):
        return Variable(text.strip("`"))
    if not re.fullmatch(r"[\w.]+\(.*\)|\{.*\}", text):
        raise InputError(
            "A formula has one response, on the left of ~. Use I() for arithmetic, and `backticks` "
            "around a name that holds spaces or symbols."
        )
    return Expression(text.removeprefix("{").removesuffix("}").strip())


def _variable(factor: Any) -> Variable:
    if factor.eval_method.value == "literal":
        raise InputError(f"The number {factor.expr} is not a term. Put arithmetic inside I().")
    return (
        Variable(factor.expr) if factor.eval_method.value == "lookup" else Expression(factor.expr)
    )


def _count_terms(node: Any, n_columns: int) -> int:
    """Bound the number of terms before they are multiplied out, and refuse too many."""
    symbol = node.operator.symbol if hasattr(node, "operator") else None
    if symbol in (None, "."):
        return n_columns if symbol else 1
    total = 0
    while symbol in ("+", "-") and len(node.args) == 2:  # a long sum is a deep tree
        total += _count_terms(node.args[1], n_columns)
        node = node.args[0]
        symbol = node.operator.symbol if hasattr(node, "operator") else None
    if total:
        return total + _count_terms(node, n_columns)
    counts = [_count_terms(argument, n_columns) for argument in node.args]
    size = sum(counts)
    if symbol in ("**", "^") and str(getattr(node.args[1], "token", "")).isdigit():
        size = counts[0] ** min(int(node.args[1].token), 64)  # the parser forms every product
        size = size if counts[0] > 1 else int(node.args[1].token)
    elif symbol in (":", "*", "/", "in"):
        size = counts[0] * counts[-1] + (symbol != ":") * size
    else:
        return size
    if size > MAX_TERMS:
        raise InputError(
            f"The formula multiplies out to over {MAX_TERMS:,} products of terms, which is the "
            "limit. Use fewer columns or lower-order interactions."
        )
    return size
