"""Levels that differ only in letter case or form, such as North and NORTH."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping

from leastwise.core.errors import InputError, listing, warn_of_one
from leastwise.core.options import option


def spelling(level: str) -> str:
    """Give what levels share if they differ only in letter case or form."""
    plain = unicodedata.normalize("NFKC", level).casefold().strip().rstrip(".")
    return re.sub(r"\s+|(?<=[^\W\d_]{2})[-_](?=[^\W\d_]{2})", " ", plain)


def are_short_codes(levels: Iterable[str]) -> bool:
    """Say whether letter case may carry meaning, as it does in the genotypes Aa and AaBb."""
    return all(
        len(word) < 3 or (len(word) <= 6 and word[::2].lower() == word[1::2].lower())
        for level in levels
        for word in re.findall(r"[^\W\d_]+", level)
    )


def clashes(levels: Iterable[str]) -> list[list[str]]:
    """Give the groups of levels that have one spelling."""
    groups: dict[str, list[str]] = {}
    for level in sorted(levels):
        groups.setdefault(spelling(level), []).append(level)
    return [group for group in groups.values() if len(group) > 1]


def usual_spellings(name: str, counts: Mapping[str, float], case: str | None) -> dict[str, str]:
    """Give the commonest spelling of each level that has several. Short codes are refused."""
    groups = [] if case == "keep" else clashes(counts)
    if groups and case is None:
        if 2 * len(counts) > max(sum(counts.values()), 20):  # names or identifiers
            return {}
        if are_short_codes(counts):
            raise InputError(
                f"Column {name!r} has {listing(groups[0])}, which differ only in letter case or "
                f"form. Pass {option('case', 'fold')} to merge such levels, or "
                f"{option('case', 'keep')} to keep them apart."
            )
        others = f", and {len(groups) - 1:,} more like them" * (len(groups) > 1)
        item = f"{listing(groups[0])} in {name!r}{others}"
        lead = (
            "Levels that differ only in letter case or form are read as one: {}. "
            f"{option('case', 'keep')} keeps them apart."
        )
        warn_of_one(lead.format(item), lead, item)
    return {level: max(group, key=counts.__getitem__) for group in groups for level in group}


def known_spellings(
    values: Collection[str], levels: Collection[str], case: str | None
) -> dict[str, str]:
    """Give the level that each of some other values spells, where just one does."""
    if case == "keep" or (case is None and are_short_codes(levels)):
        return {}
    known: dict[str, list[str]] = {}
    for level in levels:
        known.setdefault(spelling(level), []).append(level)
    found = {value: known.get(spelling(value), []) for value in values}
    return {value: matches[0] for value, matches in found.items() if len(matches) == 1}
