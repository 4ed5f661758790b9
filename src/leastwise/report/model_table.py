"""Several fits side by side, as text, Markdown, HTML or LaTeX."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError, listing
from leastwise.data.columns.frames import label
from leastwise.estimators.base import LinearModel, result_of
from leastwise.report.document import Grid, number, plain
from leastwise.report.grouped import clusters_of

_STATISTICS = {
    "r2": "R²", "adj_r2": "Adjusted R²", "within_r2": "Within R²", "pseudo_r2": "Pseudo R²",
    "marginal_r2": "Marginal R²", "conditional_r2": "Conditional R²", "aic": "AIC",
    "concordance": "Concordance",
}  # fmt: skip
_STARS = 0.1, 0.05, 0.01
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

        marks = r"[\\`*_<>|&$~]|\](?=[(\[:])"

        def line(cells: list[str]) -> str:
            return f"| {' | '.join(re.sub(marks, _with_backslash, cell) for cell in cells)} |"

        grid = self._grid
        rule = "|:--|" + "--:|" * (len(grid.header) - 1)
        note = re.sub(marks, _with_backslash, grid.footnote)
        return "\n".join([line(grid.header), rule, *map(line, grid.rows), "", note]).strip() + "\n"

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
        text = "".join(_LATEX.get(c, c) for c in grid.footnote)
        note = [rf"\multicolumn{{{width}}}{{l}}{{{text}}} \\"] * bool(text)
        head = [rf"\begin{{tabular}}{{l{'r' * (width - 1)}}}", rule, line(grid.header), rule]
        body = [*rows[: self._n_estimates], rule, *rows[self._n_estimates :], rule]
        return "\n".join([*head, *body, *note, r"\end{tabular}", ""])


def _with_backslash(match: re.Match[str]) -> str:
    return {"<": "&lt;", ">": "&gt;", "&": "&amp;"}.get(match[0], f"\\{match[0]}")


@documented
def model_table(
    models: Sequence[Any] | Mapping[str, Any], *, keep: str | Sequence[str] | None = None,
    drop: str | Sequence[str] = (), stars: bool = False,
) -> ModelTable:  # fmt: skip
    """Set fitted models side by side.

    Each coefficient has its standard error beneath it, where the model has one. The last
    rows give the target, the absorbed effects, the number of rows, the measures of fit and
    the clusters.

    Parameters
    ----------
    models : list or dict of estimators
        The fitted models. The keys of a dict name the columns.
    keep : str or list of str
        The coefficients to show, in this order. Each is the name of a coefficient, a term or a
        column or, failing those, a regular expression. By default all are shown.
    drop : str or list of str
        The coefficients to leave out, named in the same way.
    stars : bool
        Whether to mark p-values under 0.1, 0.05 and 0.01 with one, two and three stars.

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
    aliases: dict[str, set[str]] = {}
    tables = [_estimates(model, stars, spellings, aliases) for model in named.values()]
    dropped = _matching(drop, aliases)
    rows = []
    for name in aliases if keep is None else _matching(keep, aliases):
        if name in dropped:
            continue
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
    absorbed, random = (
        dict.fromkeys(k for column in facts for k in column if k.startswith(start))
        for start in ("Effects of ", "SD of ")
    )
    first = "Target", "Family", *if_different, "Offset", "Instrumented", *absorbed, *random, "N"
    for name in (*first, *_STATISTICS.values(), "First-stage F", "Errors", "Clusters"):
        if len({column[name] for column in facts if name in column}) > (name in if_different):
            rows.append([name, *(column.get(name, "No" * (name in absorbed)) for column in facts)])
    note = "Standard errors are in parentheses." * any(not row[0] for row in rows)
    levels = (f"{'*' * k} p < {level}" for k, level in enumerate(_STARS, 1))
    note += f" {', '.join(levels)}." * bool(stars and note)
    return ModelTable(Grid("", ["", *map(plain, named)], rows, note), n_estimates)


def _matching(wanted: str | Sequence[str], aliases: dict[str, set[str]]) -> list[str]:
    """Give the rows that some names or patterns stand for."""
    found = []
    for text in [wanted] if isinstance(wanted, str) else wanted:
        rows = [name for name, others in aliases.items() if text in (name, *others)]
        with suppress(re.error):
            rows = rows or [name for name in aliases if re.search(text, name)]
        if not rows and text != "Intercept":
            raise InputError(f"No coefficient matches {text!r}. They are {listing(aliases, 20)}.")
        found += rows
    return list(dict.fromkeys(found))


def _estimates(
    model: LinearModel,
    stars: bool,
    spellings: dict[tuple[str, ...], str],
    aliases: dict[str, set[str]],
) -> dict[str, tuple[str, str]]:
    """Give a model's cells by row, and add to `aliases` what else each row may be called.

    `spellings` keeps the first name of each product, so that b:a is put in the row of a:b.
    """
    result = result_of(model)
    table = model.coef_table().reindex(columns=["estimate", "std_error", "p_value"])
    names = [{name} for name in result.terms.names]
    for source, terms in result.terms_reading().items():
        for t in (t for t in terms if len(result.terms.named[t].variables) == 1):
            names[t].add(source)
    by_column = {
        column: names[t]
        for column, t in zip(result.terms.column_names, result.terms.owners, strict=True)
    }
    found = {}
    for key, estimate, error, p in table.itertuples(name=None):
        if estimate != 0 or not result.selects:
            *outer, column = key if isinstance(key, tuple) else [key]
            parts = re.findall(r"(?:\[[^\]]*\]|[^:])+", column)
            name = plain(
                " / ".join(map(str, [*outer, spellings.setdefault(tuple(sorted(parts)), column)]))
            )
            aliases.setdefault(name, set()).update([column, *by_column.get(column, ())])
            marks = "*" * sum(stars and p < level for level in _STARS)
            found[name] = number(estimate) + marks, "" if np.isnan(error) else f"({number(error)})"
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
        if result.assumptions.lags is not None:
            facts["Errors"] += f" (lag {result.assumptions.lags})"
        if clusters := clusters_of(result):
            facts["Clusters"] = clusters
    return facts | _of_groups(model)


def _of_groups(model: LinearModel) -> dict[str, str]:
    result = result_of(model)
    facts = {f"Effects of {':'.join(each)}": "Yes" for each in result.roles.structure.absorbed}
    if result.mixed_likelihood is not None:
        for (group, term), deviation in model.variance_components()["std_dev"].items():
            facts[f"SD of {term} by {group}" if term else "SD of the residuals"] = number(deviation)
    if result.first_stage is not None:
        stages = model.first_stage()
        facts["Instrumented"] = ", ".join(stages.index)
        facts["First-stage F"] = ", ".join(map(number, stages["f_statistic"]))
    return {plain(name): plain(value) for name, value in facts.items()}
