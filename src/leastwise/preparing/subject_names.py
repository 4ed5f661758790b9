"""The names of columns that tell subjects apart, and what their values must then be like."""

import re

import numpy as np

from leastwise.core.types import Indices
from leastwise.data.columns import dates

_BEINGS = (
    "subject|subj|patient|participant|person|respondent|individual|customer|client|user|student"
    "|pupil|employee|worker|player|animal|chick|rat|mouse|dog|cow|pig"
)
_PLACES = "firm|company|shop|store|clinic|site|centre|center|herd|litter"
_UNSURE = "school|family|household|classroom|child|mother|hospital|doctor|plot|team|tree"
_AREAS = "country|state|county|province|region|district|city|town|village"
_NUMBER = "id|no|nr|num|number|code|key"
_FEWEST = (  # subjects, for a column of each kind of name
    (re.compile(rf"({_BEINGS})( ?({_NUMBER}|name))?|(p|pt|hh|usubj|uu)?id( ?code)?|nr"), 5),
    (re.compile(rf"({_PLACES})( ?({_NUMBER}|name))?|({_UNSURE}) ?({_NUMBER})"), 10),
    (re.compile(r".* (id|uuid)|id .*"), 20),
)
REPEATED = 0.25  # the least share of the rows that must have another of their subject


def may_identify(name: str) -> bool:
    """Say whether a column is named as if it told subjects apart."""
    is_area = re.fullmatch(rf"({_AREAS})( ?({_NUMBER}))?", dates.words_of(name))
    return bool(fewest_subjects(name) or is_named_like_a_unit(name) or is_area)


def is_named_like_a_unit(name: str) -> bool:
    """Say whether text of some name would be subjects, though numbers might be a count."""
    return bool(re.fullmatch(_UNSURE, dates.words_of(name)))


def fewest_subjects(name: str) -> int | None:
    """Give the number of values from which a column of some name is surely an identifier."""
    words = dates.words_of(name)
    return next((fewest for pattern, fewest in _FEWEST if pattern.fullmatch(words)), None)


def repeat(codes: Indices, fewest: int, share: float = REPEATED) -> bool:
    """Say whether there are enough groups, none of them dominant, and enough rows repeat one."""
    counts = np.bincount(codes[codes >= 0], minlength=1)
    is_spread = len(counts) >= fewest and 3 * counts.max() <= len(codes)
    return bool(is_spread and counts[counts > 1].sum() >= share * len(codes))
