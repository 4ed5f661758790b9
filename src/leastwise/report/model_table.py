"""Several fits side by side, as text, Markdown, HTML or LaTeX."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError
from leastwise.data.columns.frames import label
from leastwise.estimators.base import LinearModel, result_of
from leastwise.report.document import Grid, number, plain

_STATISTICS = {"r2": "R²", "adj_r2": "Adjusted R²", "pseudo_r2": "Pseudo R²", "aic": "AIC"}
_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "²": "$^2$",
    "[": "{[}", "]": "{]}", "*": "{*}", **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
}  # fmt: skip


class ModelTable:
    """The result of `model_table`, which prints as text.

    Examples
    --------
    >>> import leastwise as lw
    >>> data = lw.read_table("example:diabetes")
    >>> table = lw.model_table({"first": lw.fit("progression ~ bmi", data)})
    >>> str(table).split()[0]
    'first'
    """

    def __init__(self, grid: Grid, n_estimates: int) -> None:
        self._grid, self._n_estimates = grid, n_estimates

    def __repr__(self) -> str:
        return "\n".join(self._grid.lines())

    def to_markdown(self) -> str:
        """Write the table in Markdown.

        Returns
        -------
        str
            A table with bars between its cells.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> table = lw.model_table({"first": lw.fit("progression ~ bmi", data)})
        >>> table.to_markdown().splitlines()[0]
        '|  | first |'
        """

        def line(cells: list[str]) -> str:
            marks = r"[\\`*_<>|&$~]|\](?=[(\[:])"
            return f"| {' | '.join(re.sub(marks, _with_backslash, cell) for cell in cells)} |"

        grid = self._grid
        rule = "|:--|" + "--:|" * (len(grid.header) - 1)
        return (
            "\n".join([line(grid.header), rule, *map(line, grid.rows), "", grid.footnote]).strip()
            + "\n"
        )

    def to_html(self) -> str:
        """Write the table in HTML.

        Returns
        -------
        str
            A `table` element.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> table = lw.model_table({"first": lw.fit("progression ~ bmi", data)})
        >>> "<table" in table.to_html()
        True
        """
        return self._grid.html()

    _repr_html_ = to_html

    def to_latex(self) -> str:
        """Write the table in LaTeX.

        Returns
        -------
        str
            A `tabular` environment, which needs no package.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> table = lw.model_table({"first": lw.fit("progression ~ bmi", data)})
        >>> "begin{tabular}" in table.to_latex()
        True
        """

        def line(cells: list[str]) -> str:
            return " & ".join("".join(_LATEX.get(c, c) for c in cell) for cell in cells) + r" \\"

        grid, rule = self._grid, r"\hline"
        rows = list(map(line, grid.rows))
        width = len(grid.header)
        note = [rf"\multicolumn{{{width}}}{{l}}{{{grid.footnote}}} \\"] * bool(grid.footnote)
        head = [rf"\begin{{tabular}}{{l{'r' * (width - 1)}}}", rule, line(grid.header), rule]
        body = [*rows[: self._n_estimates], rule, *rows[self._n_estimates :], rule]
        return "\n".join([*head, *body, *note, r"\end{tabular}", ""])


def _with_backslash(match: re.Match[str]) -> str:
    return {"<": "&lt;", ">": "&gt;", "&": "&amp;"}.get(match[0], f"\\{match[0]}")


@documented
def model_table(models: Sequence[Any] | Mapping[str, Any]) -> ModelTable:
    """Set fitted models side by side.

    Each coefficient has its standard error beneath it, where the model has one. The last
    rows give the target, the number of rows and the measures of fit.

    Parameters
    ----------
    models : list or dict of estimators
        The fitted models. The keys of a dict name the columns.

    Returns
    -------
    ModelTable
        A table that prints as text, and can be written as Markdown, HTML or LaTeX.

    Examples
    --------
    >>> import leastwise as lw
    >>> data = lw.read_table("example:diabetes")
    >>> small, large = lw.fit("progression ~ bmi", data), lw.fit("progression ~ bmi + bp", data)
    >>> print(lw.model_table({"small": small, "large": large}))
                         small        large
      Intercept         -117.8       -203.6
                       (18.02)      (22.23)
      bmi                10.23        8.519
                      (0.6738)     (0.7047)
      bp                              1.385
                                   (0.2251)
      Target       progression  progression
      N                    442          442
      R²                 0.344        0.396
      Adjusted R²        0.342        0.393
      AIC               4914.0       4879.5
      Standard errors are in parentheses.
    """
    listed = [models] if isinstance(models, LinearModel) else models
    named = (
        listed if isinstance(listed, Mapping) else {f"({k + 1})": m for k, m in enumerate(listed)}
    )
    if not named or not all(isinstance(model, LinearModel) for model in named.values()):
        raise InputError("model_table takes a list or a dict of one or more of leastwise's fits.")
    spellings: dict[tuple[str, ...], str] = {}
    tables = [_estimates(model, spellings) for model in named.values()]
    rows = []
    for name in dict.fromkeys(name for table in tables for name in table):
        cells = [table.get(name, ("", "")) for table in tables]
        rows.append([name, *(estimate for estimate, _ in cells)])
        rows += [["", *(error for _, error in cells)]] * any(error for _, error in cells)
    n_estimates = len(rows)
    facts = [_facts(model) for model in named.values()]
    if_different = [
        "Class",
        "Link",
        *dict.fromkeys(k for column in facts for k in column if k.startswith("Reference")),
    ]
    for name in ("Target", "Family", *if_different, "Offset", "N", *_STATISTICS.values(), "Errors"):
        if len({column[name] for column in facts if name in column}) > (name in if_different):
            rows.append([name, *(column.get(name, "") for column in facts)])
    note = "Standard errors are in parentheses." * any(not row[0] for row in rows)
    return ModelTable(Grid("", ["", *map(plain, named)], rows, note), n_estimates)


def _estimates(
    model: LinearModel, spellings: dict[tuple[str, ...], str]
) -> dict[str, tuple[str, str]]:
    """`spellings` keeps the first name of each product, so that b:a is put in the row of a:b."""
    table = model.coef_table().reindex(columns=["estimate", "std_error"])
    found = {}
    for key, estimate, error in table.itertuples(name=None):
        if estimate != 0 or not result_of(model).selects:
            *outer, column = key if isinstance(key, tuple) else [key]
            parts = re.findall(r"(?:\[[^\]]*\]|[^:])+", column)
            column = spellings.setdefault(tuple(sorted(parts)), column)
            name = plain(" / ".join(map(str, [*outer, column])))
            found[name] = number(estimate), "" if np.isnan(error) else f"({number(error)})"
    return found


def _facts(model: LinearModel) -> dict[str, str]:
    result = result_of(model)
    facts = {"N": number(result.n_rows)}
    if result.roles.response is not None:
        facts["Target"] = plain(result.roles.response_name)
    facts["Link"] = result.family.link
    classes = result.family.labels
    if classes is not None and len(classes) == 2:
        facts["Class"] = plain(label(classes[1]))
    elif result.class_likelihood is not None:
        facts["Reference class"] = plain(label(result.class_likelihood.reference))
    for variable in result.encoder.variables:
        if variable.levels and variable.is_factor and not variable.sums_to_zero:
            facts[plain(f"Reference of {', '.join(variable.sources)}")] = plain(variable.levels[0])
    if result.family.kind == "glm":
        facts["Family"] = result.family.name
    if result.roles.offset is not None:
        facts["Offset"] = plain(result.roles.offset.name)
    if result.assumptions is not None:
        statistics: pd.DataFrame = model.fit_statistics()
        for key in (
            key for key in _STATISTICS if key in statistics and statistics[key].notna().any()
        ):
            values = (f"{value:.{1 if key == 'aic' else 3}f}" for value in statistics[key])
            facts[_STATISTICS[key]] = ", ".join(values)
        facts["N"] = number(statistics["n"].iloc[0], 12)
        if result.assumptions.cov_type != "classical":
            facts["Errors"] = result.assumptions.cov_type
    return facts
