"""From the text of a formula to its terms. formulaic gives the tree, and we multiply it out."""

import keyword
import re
import unicodedata
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from math import prod
from typing import Any, NamedTuple

from leastwise.core.errors import InputError, warn
from leastwise.data.formulas.expressions import QUOTED, Expression, logic_in_signs, logic_in_words
from leastwise.data.formulas.formula import Formula
from leastwise.data.formulas.structure import (
    Parts,
    RandomTerm,
    Structure,
    groupings_of,
    parts_of,
    split_at,
)
from leastwise.data.formulas.surv import Surv, is_survival, strata_of
from leastwise.data.formulas.variables import Variable, sources_of

MAX_TERMS = 20_000
MAX_LENGTH = 100_000
_FROM_R = {"^": "**", "as.factor(": "factor(", "include.lowest": "include_lowest"}
_STAND_IN = re.compile(r"__name(\d+)__")


class _Part(NamedTuple):
    """A column or an expression, of which terms are products."""

    name: str
    is_column: bool


_Terms = dict[frozenset[_Part], tuple[_Part, ...]]
"""Different products, each with its parts as first written. The intercept has no part."""


def parse_formula(text: str, available: list[str]) -> Formula:
    """Read a formula, in which "." stands for the `available` columns other than the response."""
    if not isinstance(text, str) or "~" not in text or len(text) > MAX_LENGTH:
        raise InputError(
            f'A formula is text such as "y ~ a + b", of at most {MAX_LENGTH:,} characters.'
        )
    plain = _as_python(text, set(available))
    left, *rest = split_at(plain, "~")
    if not rest:
        raise InputError("A formula has one ~, between its response and its terms.")
    response = _response(left)
    parts = parts_of("~".join(rest))
    structure = _structure(parts, text)
    busy = {*response.sources, *structure.grouping_columns}
    busy |= set(structure.sources) if parts.instruments else set()
    expansion = _Expansion([name for name in available if name not in busy])
    found = expansion.read(parts.main, text)
    if parts.instruments:
        found = _with_endogenous(found, parts, text)
    terms = sorted(found.values(), key=len)
    terms, response = _without_strata(terms, response, expansion.mentioned)
    if not any(terms) and not (terms and re.search(r"\b1\b|\bstrata\(", parts.main)):
        raise InputError("The formula has no term. Add a predictor, or 1, on the right of ~.")
    terms, offset = _without_offset(terms, expansion.mentioned, available)
    if not terms:
        raise InputError("The formula has only an offset. Add a predictor, or the intercept.")
    formula = _formula(response, terms)
    if response.name in (*(each.name for each in formula.variables), *structure.sources):
        raise InputError(f"{response.name!r} is on both sides of the formula. Remove it from one.")
    return replace(
        formula,
        intercept=formula.intercept or bool(structure.absorbed),  # the effects have a constant
        mentioned=tuple(expansion.mentioned),
        offset=offset,
        structure=structure,
    )


def parse_terms(text: str) -> Formula:
    """Read the slopes of a random term, or some instruments, as a formula with no response."""
    return _formula(Variable(""), sorted(_side_terms(text, text).values(), key=len))


def _formula(response: Variable, terms: list[tuple[_Part, ...]]) -> Formula:
    places = {part: v for v, part in enumerate(dict.fromkeys(chain(*terms)))}
    variables = [Variable(name) if is_column else Expression.of(name) for name, is_column in places]
    products = [[places[part] for part in term] for term in terms if term]
    return Formula(response, variables, products, not terms[0])


def _side_terms(text: str, whole: str) -> _Terms:
    terms = _Expansion([]).read(text, whole)
    names = (part.name for term in terms for part in term)
    if not terms or re.search(r"(^|[\s+])\.($|[\s+-])", text) or "offset(" in " ".join(names):
        raise InputError(
            f"Cannot read {text!r} in the formula. Name its terms, with no . or offset."
        )
    return terms


def _structure(parts: Parts, whole: str) -> Structure:
    random = [
        RandomTerm(grouping, each)
        for slopes, groups, are_correlated in parts.random
        for grouping in groupings_of(groups)
        for each in ([slopes] if are_correlated else _apart(_side_terms(slopes, whole)))
    ]
    absorbed = groupings_of(parts.absorbed) if parts.absorbed else []
    sides = [*(term.slopes for term in random), parts.endogenous, parts.instruments]
    sources = [name for text in sides if text for name in sources_of(parse_terms(text).variables)]
    sources += chain(*absorbed, *(term.grouping for term in random))
    endogenous = _side_terms(parts.endogenous, whole).values() if parts.endogenous else ()
    return Structure(
        tuple(random), tuple(absorbed),
        tuple(":".join(part.name for part in term) for term in endogenous if term),
        parts.instruments, tuple(dict.fromkeys(sources)),
    )  # fmt: skip


def _apart(terms: _Terms) -> list[str]:
    """Give each of some slopes as a random term of its own."""
    spelt = (
        ":".join(f"`{name}`" if is_column else name for name, is_column in term)
        for term in terms.values()
    )
    return [f"0 + {text}" if text else "1" for text in spelt]


def _with_endogenous(exogenous: _Terms, parts: Parts, whole: str) -> _Terms:
    endogenous, instruments = (
        {key: term for key, term in _side_terms(text, whole).items() if term}
        for text in (parts.endogenous, parts.instruments)
    )
    if not (endogenous and instruments):
        raise InputError('Instruments need terms on both sides, as in "y ~ x | d ~ z".')
    for key, term in endogenous.items():
        if key in exogenous or key in instruments:
            raise InputError(
                f"{':'.join(part.name for part in term)!r} is instrumented, so it cannot also be "
                "an "
                'instrument or come before the bar. Write it once, as d in "y ~ x | d ~ z".'
            )
    return exogenous | endogenous


def _without_offset(
    terms: list[tuple[_Part, ...]], mentioned: list[str], columns: list[str]
) -> tuple[list[tuple[_Part, ...]], Variable | None]:
    """Take out the offset(...) terms, and any of their columns that only "." brought in."""

    def is_offset(part: _Part) -> bool:
        return not part.is_column and part.name.startswith("offset(")

    found = [term for term in terms if any(map(is_offset, term))]
    if not found:
        return terms, None
    if any(len(term) > 1 for term in found):
        raise InputError("An offset cannot be in an interaction. Add it alone: + offset(log(x)).")
    offset = parse_offset(" + ".join(term[0].name[len("offset(") : -1] for term in found), columns)
    busy = {_Part(name, True) for name in offset.sources if name not in mentioned}
    return [term for term in terms if term not in found and not busy & set(term)], offset


def _without_strata(
    terms: list[tuple[_Part, ...]], response: Variable, mentioned: list[str]
) -> tuple[list[tuple[_Part, ...]], Variable]:
    """Move the strata(...) terms to the response. "." does not bring in their columns."""
    found = [t for t in terms if any(not k.is_column and k.name.startswith("strata(") for k in t)]
    if not found:
        return terms, response
    if not isinstance(response, Surv) or any(len(term) > 1 for term in found):
        raise InputError(
            'strata() stands alone in a survival model, as in "Surv(time, event) ~ x + strata(g)". '
            "For an effect that differs by stratum, add x:g."
        )
    strata = list(dict.fromkeys(name for (part,) in found for name in strata_of(part.name)))
    busy = {_Part(name, True) for name in strata if name not in mentioned}
    terms = [term for term in terms if term not in found and not busy & set(term)]
    return terms, replace(response, state={"strata": strata})


def parse_offset(text: str, columns: Collection[str]) -> Variable:
    """Read an offset, which is a column or an expression."""
    if text in columns:
        return Variable(text)
    plain = _as_python(text.strip(), columns)
    plain = plain[len("offset(") : -1] if re.fullmatch(r"offset\(.*\)", plain) else plain
    if re.fullmatch(r"`[^`]*`|[\w.]+", plain):
        return Variable(plain.strip("`"))
    offset = Expression.of(plain)
    if offset.learns or not offset.sources:
        raise InputError(
            f"The offset {text!r} must be a column, or arithmetic on them, such as log(exposure)."
        )
    return offset


def _as_python(text: str, columns: Collection[str]) -> str:
    """Respell what R allows, and put backticks round the columns that Python would misread."""

    def respelt(match: re.Match[str]) -> str:
        word = match[0]
        if word in _FROM_R:
            return _FROM_R[word]
        if word == "%in%":
            raise InputError("A formula cannot hold %in%. For a %in% b, write a:b.")
        return f"`{word}`" if match[1] and word in columns and _needs_backticks(word) else word

    return re.sub(rf"{QUOTED}|%in%|\^|[\w.]+\(|([\w.]+)", respelt, text)


def _needs_backticks(name: str) -> bool:
    with suppress(ValueError):
        float(name)
        return False
    parts = name.split(".")
    is_python = all(part.isidentifier() and not keyword.iskeyword(part) for part in parts)
    return name != "." and not (is_python and unicodedata.is_normalized("NFKC", name))


def _response(text: str) -> Variable:
    if re.fullmatch(r"`[^`]*`|[\w.]+", text):
        return Variable(text.strip("`"))
    if is_survival(text):
        return Surv.of(text)
    if not re.fullmatch(r"[\w.]+\(.*\)|\{.*\}", text):
        raise InputError(
            "A formula has one response, on the left of ~. Use I() for arithmetic, and `backticks` "
            "around a name that holds spaces or symbols."
        )
    return Expression.of(text.removeprefix("{").removesuffix("}").strip())


def _symbol(node: Any) -> str | None:
    return node.operator.symbol if hasattr(node, "operator") else None


def _distinct(products: Iterable[Iterable[_Part]]) -> _Terms:
    """Gather terms, and stop as soon as there are too many."""
    terms: _Terms = {}
    for parts in products:
        term = tuple(dict.fromkeys(parts))
        terms.setdefault(frozenset(term), term)
        if len(terms) > MAX_TERMS:
            raise InputError(
                f"The formula multiplies out to over {MAX_TERMS:,} terms, which is the limit. Use "
                "fewer columns or lower-order interactions."
            )
    return terms


def _products(first: _Terms, second: _Terms) -> _Terms:
    return _distinct(a + b for a in first.values() for b in second.values())


class _Expansion:
    """The terms of a formula's right side."""

    def __init__(self, others: list[str]) -> None:
        self._others = others
        self._quoted: list[str] = []
        self.mentioned: list[str] = []

    def read(self, right: str, whole: str) -> _Terms:
        from formulaic.errors import FormulaicError
        from formulaic.parser import DefaultFormulaParser

        def stand_in(match: re.Match[str]) -> str:  # formulaic misreads some quoted names
            if match[0][0] != "`":
                return match[0]
            self._quoted.append(match[0])
            return f"__name{len(self._quoted) - 1}__"

        parser = DefaultFormulaParser(feature_flags={"twosided"})
        try:
            text = logic_in_words(re.sub(QUOTED, stand_in, right))
            return self._terms(parser.get_ast(f"y ~ {text}").args[1], is_whole=True)
        except InputError:
            raise
        except (
            FormulaicError, SyntaxError, AttributeError, LookupError, ValueError, RecursionError,
            MemoryError,
        ) as error:  # fmt: skip
            reason = self._restored(str(error).split("\n")[0])
            raise InputError(
                f'Cannot read the formula {whole[:200]!r}: {reason} Write it as "y ~ a + b", with '
                "`backticks` around names that hold spaces or symbols."
            ) from error

    def _restored(self, text: str) -> str:
        return _STAND_IN.sub(lambda match: self._quoted[int(match[1])], text)

    def _terms(self, node: Any, is_whole: bool = False) -> _Terms:
        steps = []
        while _symbol(node) in ("+", "-") and len(node.args) == 2:  # a long sum is a deep tree
            steps.append((_symbol(node), node.args[1]))
            node = node.args[0]
        terms = self._operation(node) if _symbol(node) else self._leaf(node, is_whole)
        for sign, operand in reversed(steps):
            operand_terms = (
                self._terms(operand) if _symbol(operand) else self._leaf(operand, is_whole)
            )
            for key, term in operand_terms.items():
                if sign == "+":
                    terms.setdefault(key, term)
                elif any(part.name.startswith("offset(") for part in term):
                    raise InputError("An offset cannot be taken away. Put the minus inside it.")
                else:
                    terms.pop(key, None)
            if len(terms) > MAX_TERMS + len(self._others):
                _distinct(terms.values())
        return terms

    def _leaf(self, token: Any, in_main_sum: bool) -> _Terms:
        kind = token.kind.value
        text = self._restored(logic_in_signs(token.token))
        if kind == "value" and text == "1" and not in_main_sum:
            raise InputError("The intercept cannot be in brackets or in a product. Write - 1 last.")
        if kind == "value" and text != "1":
            raise InputError(
                f"{text} is not a term. Put arithmetic inside I(), and `backticks` around a name."
            )
        if kind == "name":
            text = text.strip("`")
            self.mentioned.append(text)
        return _distinct([[] if kind == "value" else [_Part(text, kind == "name")]])

    def _operation(self, node: Any) -> _Terms:
        symbol = _symbol(node)
        if symbol == ".":
            columns = ((_Part(name, True),) for name in self._others)
            return {frozenset(term): term for term in columns}
        first = self._terms(node.args[0])
        if len(node.args) == 1:
            raise InputError(f"A {symbol} needs a term on its left. Put arithmetic inside I().")
        if symbol == "**":
            return _power(first, _exponent(node.args[1]))
        second = self._terms(node.args[1])
        if symbol == "/":
            return first | _products(_distinct([chain(*first.values())]), second)
        if symbol not in (":", "*"):
            raise InputError(f"A formula cannot join terms by {symbol!r}. Use +, -, :, * or /.")
        if len(first) == 1 and first == second:
            _notice_idle_power(first, 2)
        products = _products(first, second)
        if symbol == ":":
            return products
        return _distinct(chain(first.values(), second.values(), products.values()))


def _exponent(node: Any) -> int:
    if _symbol(node) in ("+", "*"):
        return (sum if _symbol(node) == "+" else prod)(map(_exponent, node.args))
    if _symbol(node) or not node.token.isdecimal() or int(node.token) < 1:
        raise InputError(
            "A power of terms must be a whole number, as in (a + b + c) ** 2. Put arithmetic "
            "inside I(), as in I(a ** 0.5)."
        )
    return int(node.token)


def _power(base: _Terms, exponent: int) -> _Terms:
    if len(base) == 1 and exponent > 1:
        _notice_idle_power(base, exponent)
    terms = base
    for _ in range(min(exponent, len(base)) - 1):
        terms = _products(terms, base)
    return terms


def _notice_idle_power(terms: _Terms, exponent: int) -> None:
    (term,) = terms.values()
    name = " * ".join(part.name for part in term)
    name = f"({name})" if len(term) > 1 else name
    if term:
        warn(
            f"In a formula, a term times itself is that same term, so this power of {name} adds "
            f"nothing. For the arithmetic, write I({name} ** {exponent})."
        )
