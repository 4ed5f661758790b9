"""One fit on the command line, in the order of the report."""

import numpy as np
import pandas as pd

from leastwise.comparing.comparison import Comparison
from leastwise.data.columns import frames
from leastwise.effects.averaging import Averager
from leastwise.estimators.base import LinearModel, result_of
from leastwise.report import quality, verdict
from leastwise.report.advice import without_advice
from leastwise.report.document import Document, Points, percent
from leastwise.results.result import FitResult


def describe_fit(
    name: str, model: LinearModel, sample: pd.DataFrame | None, comparison: Comparison | None,
    n_notices: int,
) -> Document:  # fmt: skip
    """A `comparison` has the method's held-out predictions."""
    summary = model.summary()
    good = (
        _on_its_own_rows(result_of(model), sample)
        if comparison is None
        else quality.in_brief(comparison, name)
    )
    blocks = [
        Points("The answer", without_advice(verdict.of_one_method(name, model, comparison))),
        verdict.what_matters(model, sample),
        Points("How good it is", [good]),
        verdict.the_data(model, comparison, n_notices),
        Points("Details", [each for each in summary.blocks[:1] if isinstance(each, str)]),
    ]
    return Document(summary.title, [*blocks, *summary.blocks[len(blocks[-1].items) :]])


def _on_its_own_rows(result: FitResult, sample: pd.DataFrame | None) -> str:
    untried = "No rows were held out, so its error on new rows was not measured."
    family = result.family
    flatters = f"the rows that it was fitted to, which flatters it. {untried}"
    if result.survival is not None:
        right = percent(result.survival.concordance)
        return f"It orders {right} of the pairs correctly (the concordance) among {flatters}"
    if (losses := result.check_losses) is not None:
        saved = 1 - np.sum(losses.check_loss) / (losses.null_check_loss.sum() or np.nan)
        return f"It saves {percent(max(saved, 0.0))} of the check loss of a constant on {flatters}"
    if sample is None or family.kind == "glm" or result.roles.offset is not None:
        return untried
    rows = Averager(result, sample)
    y = result.roles.target(result.roles.complete_rows(result.needed().encoder, sample)[0])
    if result.classes is None:
        y = np.ravel(y).astype(np.float64)
        left, whole = (
            rows.share @ (y - each) ** 2
            for each in (rows.predictions(rows.scores)[:, 0], rows.share @ y)
        )
        found = f"explains {percent(max(1 - left / (whole or np.nan), 0.0))} of the variation in"
    else:
        said = result.log_probabilities(rows.scores).argmax(axis=1)
        right = rows.share @ (said == frames.class_codes(y, result.classes))
        found = f"names the right class for {percent(right)} of"
    some = f"{len(sample):,} of " * (len(sample) < result.n_rows)
    return f"It {found} {some}{flatters}"
