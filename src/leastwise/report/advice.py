"""Keep flags and arguments out of what everyone reads. They belong with the details."""

import re
from collections.abc import Iterable

_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z`]|--[a-z]|[a-z_]+=)")
_OPTION = re.compile(r"""(?<![^\s(])(--[a-z]|[a-z_]+=(["\s,.)]|True|$))""")


def without_advice(texts: Iterable[str]) -> list[str]:
    kept = (
        " ".join(each for each in _SENTENCE_END.split(text) if not _OPTION.search(each))
        for text in texts
    )
    return list(filter(None, kept))


def with_advice(texts: Iterable[str]) -> list[str]:
    return [text for text in texts if _OPTION.search(text)]
