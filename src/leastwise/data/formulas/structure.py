"""The parts of a formula that bars set off: random terms, absorbed effects and instruments."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from leastwise.core.errors import InputError
from leastwise.data.formulas.expressions import QUOTED

Grouping = tuple[str, ...]
"""The columns whose values, together, name a group."""


class RandomTerm(NamedTuple):
    grouping: Grouping
    slopes: str
    """The right side of a formula, such as "1 + x"."""


@dataclass(frozen=True)
class Structure:
    """It is empty, and false, for a formula with no bar."""

    random: tuple[RandomTerm, ...] = ()
    absorbed: tuple[Grouping, ...] = ()
    endogenous: tuple[str, ...] = ()
    """The names of the terms that the instruments stand in for."""
    instruments: str = ""
    """The right side of a formula."""
    sources: tuple[str, ...] = ()
    """The columns that all these read. Their gaps are never filled."""

    def __bool__(self) -> bool:
        return bool(self.sources)

    @property
    def name(self) -> str:
        if self.random:
            return "random terms"
        return "absorbed effects" if self.absorbed else "instruments"

    @property
    def grouping_columns(self) -> list[str]:
        groupings = *self.absorbed, *(term.grouping for term in self.random)
        return list(dict.fromkeys(name for grouping in groupings for name in grouping))

    @classmethod
    def of_record(cls, record: Mapping[str, Any]) -> "Structure":
        return cls(
            tuple(RandomTerm(tuple(grouping), slopes) for grouping, slopes in record["random"]),
            tuple(map(tuple, record["absorbed"])),
            tuple(record["endogenous"]),
            record["instruments"],
            tuple(record["sources"]),
        )


def refusal_of(structure: Structure, lead: str) -> InputError:
    """Say what can fit a formula's bars. `lead` is the start of the sentence."""
    able = "least squares"
    if structure.random:
        able = "least squares, two classes, and the binomial and Poisson families"
    elif not structure.instruments:
        able = "least squares and the Poisson families"
    what = "instruments" if structure.instruments else structure.name
    return InputError(f"{lead} {what}. They are for one unpenalised fit in memory, by {able}.")


class Parts(NamedTuple):
    """The texts of the right side of a formula."""

    main: str
    random: list[tuple[str, str, bool]]
    """The slopes and the groups of each term, and whether the slopes are correlated."""
    absorbed: str
    endogenous: str
    instruments: str


def _marks(text: str) -> Iterator[tuple[int, str, int]]:
    """Give the place of each bracket, bar and tilde outside quotes, and the depth outside it."""
    depth = 0
    for match in re.finditer(rf"{QUOTED}|([][(){{}}~]|\|\|?)", text):
        if mark := match[1]:
            depth -= mark in ")]}"
            yield match.start(), mark, depth
            depth += mark in "([{"


def split_at(text: str, wanted: str) -> list[str]:
    """Split at a bar or a tilde that is in no bracket."""
    places = [at for at, mark, depth in _marks(text) if mark == wanted and not depth]
    starts = [0, *(at + len(wanted) for at in places)]
    return [text[a:b].strip() for a, b in zip(starts, [*places, len(text)], strict=True)]


def parts_of(right: str) -> Parts:
    main, *rest = split_at(right, "|")
    endogenous = instruments = ""
    if rest and len(sides := split_at(rest[-1], "~")) == 2:
        rest.pop()
        endogenous, instruments = sides
        if not (endogenous and instruments):
            raise InputError('Instruments need terms on both sides, as in "y ~ x | d ~ z".')
    if any(mark == "~" for part in (main, *rest) for _, mark, _ in _marks(part)):
        raise InputError(
            "A formula has one ~, between its response and its terms. A second may come after the "
            'last bar, before the instruments, as in "y ~ x | d ~ z".'
        )
    if rest[1:] or (not all([main, *rest]) and rest):
        raise InputError(
            'Write absorbed effects after one bar, as in "y ~ x | firm + year", or as in '
            '"y ~ 1 | firm" if there is no other term.'
        )
    main, random = _without_random_terms(main)
    if random and (rest or instruments):
        raise InputError(
            "A formula cannot have random terms together with absorbed effects or instruments. "
            "Write a small absorbed factor as a term, such as C(year)."
        )
    return Parts(main, random, rest[0] if rest and rest != ["0"] else "", endogenous, instruments)


def _without_random_terms(text: str) -> tuple[str, list[tuple[str, str, bool]]]:
    found = []
    kept = ""
    done = opened = 0
    for at, mark, depth in _marks(text):
        opened = at if mark == "(" and not depth else opened
        before = text[:opened].rstrip()
        if mark != ")" or depth or re.search(r"[\w.]$", before):  # that bracket is a function's
            continue
        inside = text[opened + 1 : at]
        by_bar = {bar: split_at(inside, bar) for bar in ("|", "||")}
        for bar, sides in by_bar.items():
            if len(sides) == 1:
                continue
            after = text[at + 1 :].lstrip()
            if len(sides) > 2 or before[-1:] not in "+" or after[:1] not in "+-" or not all(sides):
                raise InputError(
                    f"Cannot read ({inside}). Add a random term on its own, as in "
                    '"y ~ x + (1 + x | g)". For "or", use I(a | b).'
                )
            found.append((sides[0], sides[1], bar == "|"))
            kept += text[done : len(before) - 1] if before else "1"
            done = at + 1
    return kept + text[done:], found


def groupings_of(text: str) -> list[Grouping]:
    """Read a sum of groups, in which a:b and a^b are combinations, and a/b is a and a:b."""
    names: list[str] = []

    def stand_in(match: re.Match[str]) -> str:
        names.append(match[0].strip("`"))
        return f"#{len(names) - 1}"

    plain = re.sub(r"`[^`]*`|(?<![\w.])(?!(?:C|factor)\()[\w.]+", stand_in, text)
    plain = re.sub(r"(?:C|factor)\((#\d+)\)", r"\1", re.sub(r"\s", "", plain)).replace("**", ":")
    if not re.fullmatch(r"#\d+([+:/]#\d+)*", plain) or "." in names:
        raise InputError(
            f"Cannot read the groups {text!r}. Name columns, joined by +. Write a:b for each "
            "combination of two, and a/b for b nested in a."
        )
    found: dict[frozenset[str], Grouping] = {}
    for term in plain.split("+"):
        grouping: Grouping = ()
        for step in term.split("/"):
            grouping = tuple(
                dict.fromkeys([*grouping, *(names[int(k[1:])] for k in step.split(":"))])
            )
            found.setdefault(frozenset(grouping), grouping)
    return list(found.values())
