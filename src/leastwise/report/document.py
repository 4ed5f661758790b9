"""Paragraphs and tables that print in a terminal and render in a notebook or a page."""

import html
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

WIDTH = 100


def plain(text: object) -> str:
    """Show control characters, so that users' text cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def shorten(text: object, limit: int = 40) -> str:
    """Give a name that fits a column, keeping both its ends."""
    name = plain(text)
    return name if len(name) <= limit else name[: limit - 15] + "..." + name[-12:]


def number(value: Any, digits: int = 4) -> str:
    """Write a number to a few significant digits, and anything else as text."""
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if not isinstance(value, Real):
        return plain(value)
    size = abs(float(value))
    if np.isnan(size):
        return "-"
    return f"{value:,.0f}" if 10**digits <= size + 0.5 < 1e9 else f"{float(value) + 0.0:.{digits}g}"


def rounded(value: float, digits: int = 3) -> str:
    """Write a number to the few significant digits that a sentence needs."""
    short = float(f"{value:.{digits}g}")
    if not 1e-4 <= abs(short) < 1e12:
        return number(short, digits)
    return f"{short:,.{max(digits - 1 - int(np.floor(np.log10(abs(short)))), 0)}f}"


def p_value(value: float, digits: int = 3) -> str:
    return "<1e-16" if value < 1e-16 else number(value, digits)


def percent(share: float) -> str:
    if np.isnan(share):
        return "-"
    if share >= 0.0995 or share == 0:
        return f"{share:.1%}" if 0.995 <= share < 0.9995 else f"{share:,.0%}"
    return f"{share:.1%}" if share >= 5e-4 else "under 0.1%"


def told_apart(values: Sequence[float], least: int = 3) -> list[str]:
    """Round values no further than keeps different ones apart."""
    for digits in range(least, 12):
        texts = [
            rounded(value, digits) if value % 1 or abs(value) >= 1000 else f"{value:.0f}"
            for value in values
        ]
        if len(set(texts)) == len(set(values)):
            break
    return texts


def percents_told_apart(shares: Sequence[float]) -> list[str]:
    """Two shares may round to neighbours by luck, so close ones get another digit too."""
    gaps = np.diff(np.unique(shares))
    texts = list(map(percent, shares))
    if not len(gaps) or (
        gaps.min() > 0.15 * min(max(shares), 0.1) and len(set(texts)) == len(set(shares))
    ):
        return texts
    decimals = int(np.clip(np.ceil(-np.log10(100 * gaps.min() / 2)), 1, 8))
    return [f"{share:.{decimals}%}" for share in shares]


@dataclass(frozen=True)
class Grid:
    """A table whose cells are already text."""

    title: str
    header: list[str]
    rows: list[list[str]]
    footnote: str = ""

    @classmethod
    def of(cls, title: str, frame: pd.DataFrame, limit: int = 60, rest: str = "") -> "Grid":
        """Write out a frame's first rows. `rest` says where to find the others."""
        header = [
            " / ".join(str(name or "") for name in frame.index.names),
            *map(shorten, frame.columns),
        ]
        rows = [
            [
                " / ".join(map(shorten, label if isinstance(label, tuple) else [label])),
                *map(number, row),
            ]
            for label, *row in frame[:limit].itertuples(name=None)
        ]
        hidden = len(frame) - limit
        return cls(title, header, rows, f"{hidden:,} more rows: {rest}" if hidden > 0 else "")

    def lines(self) -> Iterable[str]:
        """Lay out the table, in several panels if it is too wide for one."""
        from rich.cells import cell_len

        columns = list(zip(self.header, *self.rows, strict=True))
        widths = [max(map(cell_len, column)) for column in columns]
        panels, used = [[0]], widths[0]
        for j in range(1, len(columns)):
            used += widths[j] + 2
            if used > WIDTH and len(panels[-1]) > 1:
                panels = [*panels, [0]]
                used = widths[0] + widths[j] + 2
            panels[-1].append(j)
        yield from [self.title] * bool(self.title)
        for i, panel in enumerate(panels):
            yield from [""] * (i > 0)
            for row in (self.header, *self.rows):
                padding = [" " * (widths[j] - cell_len(row[j])) for j in panel]
                right = [pad + row[j] for pad, j in zip(padding[1:], panel[1:], strict=True)]
                yield "  ".join(["", row[0] + padding[0], *right]).rstrip()
        yield from textwrap.wrap(
            self.footnote,
            WIDTH,
            initial_indent="  ",
            subsequent_indent="  ",
            break_on_hyphens=False,
        )

    def html(self) -> str:
        escape = html.escape
        head = "".join(f"<th>{escape(cell)}</th>" for cell in self.header)
        body = "".join(
            f"<tr><th>{escape(row[0])}</th>{''.join(f'<td>{escape(c)}</td>' for c in row[1:])}</tr>"
            for row in self.rows
        )
        title = f"<p><b>{escape(self.title)}</b></p>" if self.title else ""
        footnote = f"<p>{escape(self.footnote)}</p>" if self.footnote else ""
        return (
            f'{title}<div class="scroll"><table><thead><tr>{head}</tr>'
            f"</thead><tbody>{body}</tbody></table></div>{footnote}"
        )


@dataclass(frozen=True)
class Points:
    """A heading, and a few short paragraphs under it."""

    title: str
    items: list[str]

    def lines(self) -> Iterable[str]:
        yield self.title
        for item in self.items:
            indents: dict[str, Any] = {"initial_indent": "  ", "subsequent_indent": "    "}
            yield from textwrap.wrap(plain(item), WIDTH, break_on_hyphens=False, **indents)

    def html(self) -> str:
        items = "".join(f"<li>{html.escape(plain(item))}</li>" for item in self.items)
        return f"<p><b>{html.escape(self.title)}</b></p><ul>{items}</ul>"


@dataclass(repr=False)
class Document:
    """A title, then paragraphs and tables."""

    title: str
    blocks: Sequence[str | Grid | Points] = field(default_factory=list)

    def __str__(self) -> str:
        return "\n\n".join(
            textwrap.fill(plain(block), WIDTH, break_on_hyphens=False)
            if isinstance(block, str)
            else "\n".join(block.lines())
            for block in (self.title, *self.blocks)
        )

    __repr__ = __str__

    def __contains__(self, text: str) -> bool:
        return text in str(self)

    def _repr_html_(self) -> str:
        blocks = (
            f"<p>{html.escape(plain(block))}</p>" if isinstance(block, str) else block.html()
            for block in self.blocks
        )
        # These classes stop a notebook from reading dollar signs in names as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><h3>{html.escape(plain(self.title))}</h3>'
            f"{''.join(blocks)}</div>"
        )
