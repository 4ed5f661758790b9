"""The commands and their flags. Nothing heavy is imported until one of them runs."""

from typing import Annotated

import typer

from leastwise.core.startup import collector_paused

app = typer.Typer(
    help="Which variables matter, how surely, and which linear model predicts best.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _flag(text: str, metavar: str | None = None, *names: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(*names, help=text, metavar=metavar)
    return option


Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="A CSV, TSV, gzip, Parquet or xlsx file; - for standard input; or example:diabetes "
        "(also iris, wine, breast-cancer).",
    ),
]
Target = Annotated[str | None, _flag("The column to predict.", "COLUMN")]
Formula = Annotated[str | None, _flag('In place of --target: "y ~ . - id + log(x) + a:b".', "TEXT")]
Drop = Annotated[list[str] | None, _flag("Leave out columns. Repeat it, or use commas.", "COLUMNS")]
Weights = Annotated[str | None, _flag("A column of row weights.", "COLUMN")]
Missing = Annotated[str, _flag("drop: leave out rows with a gap. impute: fill gaps.", "HOW")]
Folds = Annotated[int, _flag("The number of cross-validation folds.", "N")]
CvGroup = Annotated[
    str | None, _flag("Hold out together the rows that share this label.", "COLUMN")
]
Seed = Annotated[int, _flag("The seed that shuffles rows into folds.", "N")]
Json = Annotated[bool, _flag("Print JSON in place of tables.", None, "--json")]
Encoding = Annotated[str | None, _flag("The text encoding, if it is not UTF-8.", "NAME")]
Sheet = Annotated[str | None, _flag("The sheet of a spreadsheet.", "NAME")]
Delimiter = Annotated[str | None, _flag("The separator of cells, if it is not found.", "CHAR")]
Decimal = Annotated[str | None, _flag("The decimal mark: . or ,", "CHAR")]
Na = Annotated[list[str] | None, _flag("One more spelling of a missing value.", "TEXT")]
Factor = Annotated[list[str] | None, _flag("Columns whose values are labels.", "COLUMNS")]
Case = Annotated[str | None, _flag("Levels such as Yes and yes: fold or keep.", "HOW")]
Rename = Annotated[bool, _flag("Number columns that share a name.", None, "--rename-duplicates")]


def _run(command: str, flags: dict[str, object]) -> None:
    with collector_paused():
        from leastwise.cli.commands import run

    raise typer.Exit(run(command, flags))


@app.command()
def compare(
    data: Data,
    target: Target = None,
    formula: Formula = None,
    methods: Annotated[list[str] | None, _flag("Run only these methods.", "NAMES")] = None,
    drop: Drop = None,
    weights: Weights = None,
    missing: Missing = "drop",
    folds: Folds = 10,
    cv_group: CvGroup = None,
    time_ordered: Annotated[
        bool, _flag("Test only on later rows.", None, "--time-ordered")
    ] = False,
    seed: Seed = 0,
    as_json: Json = False,
    encoding: Encoding = None,
    sheet: Sheet = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    na: Na = None,
    factor: Factor = None,
    case: Case = None,
    rename_duplicates: Rename = False,
) -> None:
    """Score every suitable method on held-out rows, and recommend one."""
    _run("compare", locals())


@app.command()
def fit(
    data: Data,
    target: Target = None,
    formula: Formula = None,
    method: Annotated[str, _flag("ols, ridge, lasso or elastic-net.", "NAME")] = "ols",
    alpha: Annotated[float | None, _flag("The penalty. By default it is tuned.", "NUMBER")] = None,
    drop: Drop = None,
    weights: Weights = None,
    weight_type: Annotated[
        str | None, _flag("frequency (the default) or precision.", "KIND")
    ] = None,
    cov_type: Annotated[str | None, _flag("classical, HC0 to HC3, or cluster.", "KIND")] = None,
    cluster: Annotated[str | None, _flag("Errors correlate within this label.", "COLUMN")] = None,
    missing: Missing = "drop",
    folds: Folds = 10,
    cv_group: CvGroup = None,
    seed: Seed = 0,
    as_json: Json = False,
    encoding: Encoding = None,
    sheet: Sheet = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    na: Na = None,
    factor: Factor = None,
    case: Case = None,
    rename_duplicates: Rename = False,
) -> None:
    """Fit one method, and print its summary."""
    _run("fit", locals())


def main() -> None:
    app(prog_name="leastwise")
