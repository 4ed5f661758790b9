"""The commands and their flags. Nothing heavy is imported until one of them runs."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from leastwise.core.startup import collector_paused

_EXAMPLES = {
    "compare": "leastwise compare example:diabetes --report report.html --save model.json",
    "fit": 'leastwise fit example:diabetes --formula "progression ~ bmi + log(bp)"',
    "predict": "leastwise predict model.json example:diabetes --output predictions.csv",
    "export": "leastwise export model.json --format sql --table patients",
}


def _examples(*commands: str) -> str:
    """Give the end of a help page. The backspace keeps its lines from being wrapped."""
    lines = "".join(f"\n  {_EXAMPLES[command]}" for command in commands)
    return f"\b\nExample{'s' * (len(commands) > 1)}:{lines}"


app = typer.Typer(
    help="Which variables matter, how surely, and which linear model predicts best.",
    epilog=_examples(*_EXAMPLES),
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
        help="A text, JSON, Parquet, spreadsheet, Stata, SPSS or SAS file, or a gzip, bz2 or zip "
        "of one; - for standard input; or example:diabetes (also iris, wine, breast-cancer).",
    ),
]
Target = Annotated[
    str | None, _flag("The column to predict, or its logarithm: 'log(price)'.", "COLUMN")
]
Formula = Annotated[
    str | None,
    _flag(
        'In place of --target: "y ~ . - id + log(x) + a:b". fit also takes "y ~ x + (1 | g)", and '
        '"y ~ x | firm + year | d ~ z".',
        "TEXT",
    ),
]
Drop = Annotated[list[str] | None, _flag("Leave out columns. Repeat it, or use commas.", "COLUMNS")]
Use = Annotated[list[str] | None, _flag("Keep columns, whatever they look like.", "COLUMNS")]
Weights = Annotated[str | None, _flag("A column of row weights.", "COLUMN")]
Missing = Annotated[
    str | None,
    _flag(
        "keep: give gaps a level or an indicator of their own (the default of compare). drop: "
        "leave out rows with a gap (the default of fit). impute: fill gaps with a typical value.",
        "HOW",
    ),
]
Folds = Annotated[int, _flag("The number of cross-validation folds.", "N")]
CvGroup = Annotated[
    str | None, _flag("Hold out together the rows that share this label.", "COLUMN")
]
Seed = Annotated[int, _flag("The seed that shuffles rows into folds.", "N")]
Json = Annotated[bool, _flag("Print JSON in place of tables.", None, "--json")]
Task = Annotated[
    str | None, _flag("regression or classification. By default, by the target.", "KIND")
]
Family = Annotated[
    str | None,
    _flag(
        "For counts: poisson, quasi-poisson or negative-binomial. For amounts: gamma, or tweedie "
        "if some are 0. For proportions: binomial, with the trials as --weights.",
        "NAME",
    ),
]
Offset = Annotated[
    str | None, _flag("A known part of each score, such as 'log(exposure)'.", "EXPRESSION")
]
Monotone = Annotated[
    list[str] | None,
    _flag("Numbers in which predictions only rise or fall, as in age=+,debt=-.", "COLUMNS"),
]
Event = Annotated[
    str | None,
    _flag("The target is the time to this event: a column, or 'status == 2'.", "COLUMN"),
]
Positive = Annotated[str | None, _flag("Of two classes, the one to model.", "CLASS")]
Report = Annotated[str | None, _flag("Write a report to this file.", "PAGE.html")]
Save = Annotated[str | None, _flag("Write the model to this file.", "MODEL.json")]
Model = Annotated[str, typer.Argument(metavar="MODEL.json", help="A file that --save wrote.")]
Keep = Annotated[list[str] | None, _flag("Copy these columns to the output.", "COLUMNS")]
Threshold = Annotated[
    float | None, _flag("Of two classes, say the second from this probability on.", "NUMBER")
]
OriginalScale = Annotated[bool, _flag("From a model of log(y), give y.", None, "--original-scale")]
Method = Annotated[
    str | None,
    _flag(
        "ols (the default), ridge, lasso, relaxed-lasso, elastic-net, group-lasso, best-subset, "
        "forward, backward, stepwise, stagewise, lars, bayes, pcr, pls, additive or quantile. For "
        "classes: logistic (the default), lda, logistic-ridge, logistic-lasso, "
        "logistic-group-lasso, logistic-stepwise, logistic-additive or ordinal. With --family: glm "
        "(the default), glm-lasso or glm-additive. With --event: cox (the default) or cox-lasso.",
        "NAME",
    ),
]
Stream = Annotated[
    bool, _flag("Read in batches. DATA may be a folder or a pattern.", None, "--stream")
]
Scheduler = Annotated[str | None, _flag("Stream on the Dask cluster at this address.", "ADDRESS")]
Encoding = Annotated[str | None, _flag("The text encoding, if it is not UTF-8.", "NAME")]
Sheet = Annotated[str | None, _flag("The sheet of a spreadsheet.", "NAME")]
Delimiter = Annotated[
    str | None, _flag("What separates cells: a character, tab or spaces.", "CHAR")
]
Decimal = Annotated[str | None, _flag("The decimal mark: . or ,", "CHAR")]
Na = Annotated[list[str] | None, _flag("One more spelling of a missing value.", "TEXT")]
Factorization = Annotated[list[str] | None, _flag("Columns whose values are labels.", "COLUMNS")]
Case = Annotated[str | None, _flag("Levels such as Yes and yes: fold or keep.", "HOW")]
Rename = Annotated[bool, _flag("Number columns that share a name.", None, "--rename-duplicates")]
Header = Annotated[str | None, _flag("The number of the header's row, or none.", "ROW")]
DayFirst = Annotated[
    bool | None, _flag("Whether 01/02/2024 is in February.", None, "--day-first/--month-first")
]


def _run(command: str, flags: dict[str, object]) -> None:
    with collector_paused():
        from leastwise.cli.commands import run

    raise typer.Exit(run(command, flags))


@app.command(epilog=_examples("compare"))
def compare(
    data: Data,
    target: Target = None,
    formula: Formula = None,
    methods: Annotated[list[str] | None, _flag("Run only these methods.", "NAMES")] = None,
    task: Task = None,
    family: Family = None,
    event: Event = None,
    offset: Offset = None,
    positive_class: Positive = None,
    drop: Drop = None,
    use: Use = None,
    weights: Weights = None,
    missing: Missing = None,
    outliers: Annotated[
        str, _flag("auto: set aside rows with a wild value. keep: use them.", "HOW")
    ] = "auto",
    monotone: Monotone = None,
    costs: Annotated[
        str | None, _flag("The cost of a false alarm and of a miss, such as 1,5.", "A,B")
    ] = None,
    folds: Annotated[
        int | None, _flag("The number of folds: 10, or fewer on many rows.", "N")
    ] = None,
    cv_group: CvGroup = None,
    time_ordered: Annotated[
        bool, _flag("Test only on later rows.", None, "--time-ordered")
    ] = False,
    seed: Seed = 0,
    report: Report = None,
    save: Save = None,
    as_json: Json = False,
    stream: Stream = False,
    scheduler: Scheduler = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    na: Na = None,
    factor: Factorization = None,
    case: Case = None,
    rename_duplicates: Rename = False,
    header: Header = None,
    day_first: DayFirst = None,
) -> None:
    """Score every suitable method on held-out rows, and recommend one."""
    _run("compare", locals())


@app.command(epilog=_examples("fit"))
def fit(
    data: Data,
    target: Target = None,
    formula: Formula = None,
    method: Method = None,
    alpha: Annotated[float | None, _flag("The penalty. By default it is tuned.", "NUMBER")] = None,
    task: Task = None,
    family: Family = None,
    quantile: Annotated[
        list[str] | None, _flag("Fit the median, as 0.5, or quantiles such as 0.1,0.9.", "NUMBERS")
    ] = None,
    event: Event = None,
    offset: Offset = None,
    positive_class: Positive = None,
    drop: Drop = None,
    use: Use = None,
    weights: Weights = None,
    weight_type: Annotated[
        str | None, _flag("auto (the default), frequency, precision or sampling.", "KIND")
    ] = None,
    cov_type: Annotated[str | None, _flag("classical, HC0 to HC3, cluster or HAC.", "KIND")] = None,
    cluster: Annotated[
        list[str] | None,
        _flag("Errors correlate within these labels. With HAC, the last is the period.", "COLUMNS"),
    ] = None,
    treatment: Annotated[
        str | None, _flag("Estimate this column's effect, after a choice of controls.", "COLUMN")
    ] = None,
    lags: Annotated[int | None, _flag("With HAC, how far apart errors correlate.", "N")] = None,
    monotone: Monotone = None,
    firth: Annotated[bool, _flag("Keep a separated logistic fit finite.", None, "--firth")] = False,
    missing: Missing = None,
    folds: Folds = 10,
    cv_group: CvGroup = None,
    seed: Seed = 0,
    report: Report = None,
    save: Save = None,
    as_json: Json = False,
    stream: Stream = False,
    scheduler: Scheduler = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    na: Na = None,
    factor: Factorization = None,
    case: Case = None,
    rename_duplicates: Rename = False,
    header: Header = None,
    day_first: DayFirst = None,
) -> None:
    """Fit one method, and print its summary."""
    _run("fit", locals())


@app.command(epilog=_examples("predict"))
def predict(
    model: Model,
    data: Data,
    output: Annotated[
        str | None, _flag("Write the CSV here, not to standard output.", "FILE")
    ] = None,
    keep: Keep = None,
    threshold: Threshold = None,
    times: Annotated[
        list[str] | None, _flag("From a Cox model, add the chance of no event by then.", "NUMBERS")
    ] = None,
    reasons: Annotated[int, _flag("Add each row's strongest reasons, in words.", "COUNT")] = 0,
    unknown_levels: Annotated[
        str | None, _flag("For a new level: typical (the default), blank or error.", "HOW")
    ] = None,
    original_scale: OriginalScale = False,
    stream: Stream = False,
    encoding: Encoding = None,
    sheet: Sheet = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    na: Na = None,
    case: Case = None,
    rename_duplicates: Rename = False,
    header: Header = None,
    day_first: DayFirst = None,
) -> None:
    """Predict each row of a table from a saved model."""
    _run("predict", locals())


@app.command(epilog=_examples("export"))
def export(
    model: Model,
    form: Annotated[
        str, _flag("sql, or scorecard for a model of two classes.", "KIND", "--format")
    ] = "sql",
    output: Annotated[str | None, _flag("Write here, not to standard output.", "FILE")] = None,
    table: Annotated[
        str | None, _flag("The table that the query reads: data by default.", "NAME")
    ] = None,
    dialect: Annotated[
        str | None, _flag("duckdb (the default), postgres or sqlite.", "NAME")
    ] = None,
    keep: Keep = None,
    threshold: Threshold = None,
    original_scale: OriginalScale = False,
    data: Annotated[str | None, _flag("Rows on which to cut a scorecard's bands.", "FILE")] = None,
    points: Annotated[float | None, _flag("The score at --odds: 600 by default.", "NUMBER")] = None,
    odds: Annotated[float | None, _flag("The odds at --points: 50 by default.", "NUMBER")] = None,
    points_to_double: Annotated[
        float | None, _flag("The points that double the odds: 20 by default.", "NUMBER")
    ] = None,
) -> None:
    """Write a saved model as a SQL query, or as a scorecard."""
    _run("export", locals())


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # only a terminal keeps its own code page
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    atexit.register(gc.freeze)  # or a last collection would spend half a second on Numba's objects
    app(prog_name="leastwise", windows_expand_args=False)  # a pattern must reach us whole
