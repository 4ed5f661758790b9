"""Complete public docstrings from the glossary, so that shared text is written once."""

import inspect
import re
from typing import Any, TypeVar

from leastwise.core import glossary

Public = TypeVar("Public")


def _entries(text: str) -> dict[str, list[str]]:
    """Give the lines of each entry in a numpydoc section. A bare name has none."""
    entries: dict[str, list[str]] = {}
    for block in re.findall(r"^\S.*(?:\n .*)*", text, re.MULTILINE):
        key, has_type, rest = block.partition(" : ")
        if has_type:
            entries[key] = f"{key.split()[0]} : {rest}".splitlines()
        else:
            entries |= {name: [] for name in key.split(", ")}
    return entries


_PARAMETERS, _ATTRIBUTES = _entries(glossary.PARAMETERS), _entries(glossary.ATTRIBUTES)


def _parameters(public: Any, listed: dict[str, list[str]]) -> list[str]:
    described = {key.split()[0]: lines or _PARAMETERS[key] for key, lines in listed.items()}
    lines = []
    for name, parameter in inspect.signature(public).parameters.items():
        if name != "self":
            heading, *description = described.get(name) or _PARAMETERS[name]
            default = f", default={parameter.default!r}".replace("'", '"')
            lines += [heading + default * (parameter.default is not parameter.empty), *description]
    return lines


def documented(public: Public) -> Public:
    """Fill in the numpydoc docstring of a class, a function or a method.

    Every parameter is listed in the order of the signature, with the default that it has there.
    The glossary describes those that the docstring does not, and attributes that it only names.
    """
    if public.__doc__ is None:  # python -OO
        return public
    summary, *rest = re.split(r"\n\n(.+)\n-{3,}\n", inspect.cleandoc(public.__doc__))
    sections = {"Parameters": ""} | dict(zip(rest[::2], rest[1::2], strict=True))
    sections["Parameters"] = "\n".join(_parameters(public, _entries(sections["Parameters"])))
    attributes = _entries(sections.get("Attributes", "")).items()
    sections["Attributes"] = "\n".join(
        line for name, lines in attributes for line in lines or _ATTRIBUTES[name]
    )
    parts = [f"{title}\n{'-' * len(title)}\n{text}" for title, text in sections.items() if text]
    public.__doc__ = "\n\n".join([summary, *parts]) + "\n"
    return public
