"""The summary of one fitted model."""

import numpy as np
import pandas as pd

from leastwise.core.errors import in_words, listing
from leastwise.core.families import Family
from leastwise.core.options import either
from leastwise.data.columns.frames import label
from leastwise.data.formulas.logarithm import logarithm_of
from leastwise.data.formulas.offset import GIVEN
from leastwise.estimators.base import LinearModel, result_of
from leastwise.fitting.treatment import TreatmentEffect
from leastwise.report import grouped
from leastwise.report.document import Document, Grid, number, p_value, shorten
from leastwise.results.result import FitResult
from leastwise.results.sections import Assumptions

_HEADINGS = {"std_error": "std error", "p_value": "p-value", "lower": "2.5%", "upper": "97.5%"}
_CRITERIA = {
    "aic": "AIC", "bic": "BIC", "ebic": "the extended BIC", "cp": "Mallows' Cp",
    "adj_r2": "adjusted R²", "cv": "cross-validation",
}  # fmt: skip
_WEIGHTS = {
    "frequency": "The weights are taken for frequencies: each row stands for so many observations.",
    "precision": "The weights are taken for precisions, trials or exposures: each divides its "
    "row's variance.",
    "sampling": "The weights are taken for sampling weights. The errors hold for precisions too.",
}
_READING_A_BASIS = "The coefficient of clip(x, a, b) is the slope of x between a and b."
_AFTER_SELECTION = (
    "These terms were chosen by looking at the data, so ordinary p-values and intervals do not "
    "hold for them, and none are shown."
)


def summarise(model: LinearModel) -> Document:
    result = result_of(model)
    response = result.roles.response
    subject = "" if response is None else f" of {response.name}"
    title = f"{type(model).__name__}{subject}: {counted(result.n_rows, 'row')}, "
    title += counted(len(result.shapes if result.basis else result.terms), "term")
    lead = []
    if result.classes is not None and result.predictor is None:
        lead.append(modelled(model))
    lead += [*logged(result), *scale_of(result), *grouped.absorbed(result)]
    if result.predictor is not None:
        return Document(title, [*lead, f"It is {model.estimator_!r}, with no coefficients here."])
    blocks = _inference(model, result.assumptions) if result.assumptions else _estimates(model)
    return Document(title, [*lead, *blocks])


def describe_treatment(found: TreatmentEffect) -> Document:
    table = found.table.assign(p_value=found.table["p_value"].map(p_value))
    chosen = f": {listing(found.controls, 20)}" * bool(found.controls)
    return Document(
        f"Double selection: {counted(found.n_rows, 'row')}",
        [
            Grid.of(
                "The treatment's coefficient", table.rename(columns={**_HEADINGS, "statistic": "t"})
            ),
            f"It kept {len(found.controls):,} of "
            f"{counted(found.n_offered, 'control')}{chosen}. The interval allows for that choice. "
            "It is an effect only if the controls include every confounder, and nothing that the "
            "treatment causes.",
        ],
    )


def logged(result: FitResult) -> list[str]:
    logarithm = logarithm_of(result.roles.response) if result.classes is None else None
    if logarithm is None:
        return []
    back = either("", " `leastwise predict --original-scale` undoes that.")
    return [f"It predicts the logarithm of {logarithm.column}.{back * bool(result.logarithm)}"]


def scale_of(result: FitResult) -> list[str]:
    """Say which family and offset a model has, if it has any."""
    family = result.family
    offset = result.roles.offset
    sentences = []
    if family.kind == "glm":
        detail = f" ({family.detail})" if family.detail else ""
        sentences.append(f"The family is {family.name}{detail}, with the {family.link} link.")
    elif (survival := result.survival) is not None:
        count = survival.baseline["stratum"].nunique()
        strata = f" in {count:,} strata, each with its own baseline" * (count > 1)
        sentences.append(
            f"There are {counted(survival.n_events, 'event')}{strata}. A coefficient is the "
            "logarithm of a hazard ratio: a positive one means that the event comes sooner."
        )
    elif result.check_losses is not None:
        sentences.append(f"It predicts the {family.detail}, and not the mean.")
    elif family.link == "log":
        sentences.append(
            "The effects multiply: the terms add up to the logarithm of the prediction. "
            "Predictions are in the target's own units."
        )
    if offset is not None:
        name = "" if offset.name == GIVEN else f" {offset.name}"
        scale = "prediction" if family.kind == "regression" else f"{family.link} of the prediction"
        sentences.append(f"The offset{name} is added to the {scale}.")
    return [" ".join(sentences)] * bool(sentences)


def loss_name(family: Family) -> str:
    """Name what held-out rows are scored by."""
    names = {"regression": "mean squared error", "classification": "log loss"}
    own = {"quantile": "mean check loss", "cox": "partial-likelihood deviance"}
    return own.get(family.name) or names.get(family.kind, f"mean {family.name} deviance")


def modelled(model: LinearModel) -> str:
    """Say which class the coefficients are about."""
    result = result_of(model)
    names = [label(each) for each in result.family.labels]
    if result.grades is not None:
        return (
            f"The grades rise as {' < '.join(map(shorten, names))}. A coefficient is the log-odds "
            "of being above a grade, and is the same for every grade."
        )
    if len(names) == 2:
        return (
            f"The class modelled is {result.roles.response_name} = {names[1]}: coefficients are "
            f"its log-odds against {result.roles.response_name} = {names[0]}."
        )
    sums = result.class_likelihood
    against = f", against {label(sums.reference)!r}" if sums else ""
    return f"Each of the classes {listing(names, 12)} has its own coefficients{against}."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _estimates(model: LinearModel) -> list[str | Grid]:
    result = result_of(model)
    chosen = result.hyperparameters
    tuning = result.tuning
    discriminant = result.discriminant
    figures = {
        "components": chosen.n_components,
        "alpha": chosen.alpha,
        "l1_ratio": chosen.l1_ratio,
        "effective degrees of freedom": chosen.df,
        "shrinkage": chosen.shrinkage,
        "shares of the between-class variance": discriminant
        and discriminant.explained_variance_ratio,
        "duality gap": result.certificate.dual_gap,
        "residual of the equations": result.certificate.equation_residual,
    }
    facts = [
        f"{words} = {', '.join(map(number, np.ravel(value)))}"
        for words, value in figures.items()
        if value is not None and not np.isnan(value).all()
    ]
    blocks: list[str | Grid] = ["; ".join(facts) + "."] * bool(facts)
    if tuning is not None and tuning.alpha_1se is not None:
        near = f", and within one standard error of that up to {number(tuning.alpha_1se)}"
        near = "" if np.isnan(tuning.alpha_1se) else near
        blocks.append(f"Held-out loss is least at alpha = {number(tuning.alpha_min)}{near}.")
        if chosen.blend is not None and chosen.blend < 1:
            blocks.append(
                f"The fit is relaxed, with a blend of {number(chosen.blend)}. A blend minimises no "
                "one objective, so it has no duality gap."
            )
    table = result_of(model).coefficients().to_frame("estimate")
    title = "Coefficients, in the original units"
    if result.posterior is not None:
        return _posterior(model, table)
    blocks += _search(model)
    if result.basis:
        return [*blocks, *_additive(model, table)]
    if result.survival is not None:
        table["hazard ratio"] = model.hazard_ratios()["hazard_ratio"]
    if result.selects:
        table = table[(table["estimate"] != 0) | (table.index.get_level_values(-1) == "Intercept")]
        kept = set(model.selected_)
        names = result_of(model).terms.names
        dropped = [name for name in names if name not in kept]
        title = f"{title}: {len(kept):,} of {counted(len(names), 'term')} kept"
        return [
            *blocks,
            Grid.of(title, table, rest=either("see coef_.", "see --json.")),
            *[f"Left out: {listing(dropped, 20)}."] * bool(dropped),
            _AFTER_SELECTION,
        ]
    return [*blocks, Grid.of(title, table, rest=either("see coef_.", "see --json."))]


def _additive(model: LinearModel, table: pd.DataFrame) -> list[str | Grid]:
    """A curve is better drawn than listed, so only the plain terms show their coefficients."""
    result = result_of(model)
    plain = {
        shape.name for shape in result.shapes if shape.kind in ("line", "levels", "as written")
    }
    is_plain = len(plain) == len(result.shapes)  # or the intercept offsets the curves' pieces
    columns = [name for term in result.terms.named if term.name in plain for name in term.columns]
    table = table[table.index.get_level_values(-1).isin(["Intercept"] * is_plain + columns)]
    used = {t for shape in result.shapes for t in shape.inputs}
    dropped = [name for t, name in enumerate(result.encoder.terms().names) if t not in used]
    rest = either("see coef_.", "see --json.")
    drawn = either('plot("shapes") draws', "--report draws")
    others = f"The other terms have many coefficients each, and {drawn} them. {_READING_A_BASIS}"
    return [
        *[shapes(model)] * bool(result.shapes),
        *[Grid.of("Coefficients of the lines and the levels", table, rest=rest)] * (len(table) > 0),
        *[others] * (not is_plain),
        *[f"Left out: {listing(dropped, 20)}."] * bool(dropped),
    ]


def shapes(model: LinearModel) -> Grid:
    """Give each term of an additive model, the strongest first."""
    found = result_of(model).additive
    assert found is not None
    tests = found.table()
    shares = [f"{share:.1%}" if share >= 5e-4 else "under 0.1%" for share in tests["share"]]
    table = tests[["shape"]].assign(**{"share of the fit": shares})
    if result_of(model).posteriors is not None:
        table["df"] = [f"{df:.1f}" for df in tests["df"]]
        table["p-value"] = [p_value(each, 2) for each in tests["p_value"]]
    title = "Shapes, with each one's share of the variance that the terms add"
    return Grid.of(title, table, 30, either("see term_tests().", "see --json."))


def _search(model: LinearModel) -> list[str | Grid]:
    blocks: list[str | Grid] = []
    result = result_of(model)
    chosen = result.hyperparameters
    if chosen.n_steps is not None:
        blocks.append(f"Stopped after {counted(chosen.n_steps, 'step')}.")
    if chosen.criterion is not None and model.get_params().get("size") is None:
        blocks.append(f"Chosen by {_CRITERIA[chosen.criterion]}.")
    if result.search is not None and result.search.moves is not None:
        blocks.append(Grid.of("Moves", result.search.moves.set_index("move"), 30, "see moves_."))
    if result.certificate.proved is not None:
        subsets = model.subsets_.set_index("size")
        names = subsets.pop("terms").map(lambda terms: shorten(", ".join(terms) or "(none)", 64))
        title = "Best subsets" if model.proved_ else "Best subsets found in time, not proved best"
        blocks.append(Grid.of(title, subsets.assign(terms=names), 30, "see subsets_."))
    return blocks


def _posterior(model: LinearModel, table: pd.DataFrame) -> list[str | Grid]:
    terms = model.inclusion_probabilities_.to_frame("probability")
    sampled = model.method_ == "mcmc"
    terms = terms.assign(**{"Monte Carlo error": model.inclusion_errors_}) if sampled else terms
    top = model.top_models_[:5]
    names = pd.Index([", ".join(each) or "(none)" for each in top["terms"]], name="terms")
    return [
        "Estimated by Markov chains." if sampled else "Exact, over every model.",
        Grid.of(
            "Inclusion",
            terms.sort_values("probability", ascending=False),
            rest="see inclusion_probabilities_.",
        ),
        f"The median-probability model has {listing(model.selected_, 20) or 'no term'}.",
        Grid.of("Likeliest models", top[["probability"]].set_axis(names)),
        Grid.of(
            "Coefficients, averaged over models",
            table.assign(sd=np.append(np.nan, model.coef_std_)),
            rest="see coef_.",
        ),
        _AFTER_SELECTION,
    ]


def _inference(model: LinearModel, assumed: Assumptions) -> list[str | Grid]:
    table = model.coef_table()
    statistics = model.fit_statistics()
    errors = grouped.kind_of_errors(result_of(model))
    errors = errors and f", with {errors}"
    inference = result_of(model).inference
    link = result_of(model).family.link
    assert inference is not None
    normal = inference.estimates[0].df == np.inf
    caution = list(filter(None, [assumed.caution]))
    if caution and len(table) and table["std_error"].isna().all():
        return [
            *caution,
            Grid.of("Coefficients", table[["estimate"]], 200, "see coef_."),
        ]
    shown = table.rename(columns={**_HEADINGS, "statistic": "z" if normal else "t"})
    if link in ("logit", "softmax"):
        shown["odds ratio"] = model.odds_ratios()["odds_ratio"]
    elif result_of(model).survival is not None:
        shown["hazard ratio"] = model.hazard_ratios()["hazard_ratio"]
    elif link == "log":
        shown["rate ratio"] = model.rate_ratios()["rate_ratio"]
    shown["p-value"] = shown["p-value"].map(p_value)
    blocks: list[str | Grid] = [
        *caution,
        *[_WEIGHTS[assumed.weight_type]] * inference.weighted,
        *[Grid.of(f"Coefficients{errors}", shown, 200, either("see coef_table().", "see --json."))]
        * (len(shown) > 0),
    ]
    if table["std_error"].isna().any():
        blocks.append(
            "A dash marks what the data cannot give: the coefficient is not identified, it "
            "rests on one cluster, its likelihood has no maximum, too many targets tie, or no "
            "degrees of freedom are left."
        )
    blocks += [*grouped.first_stage(model), *grouped.variance_components(model)]
    terms = result_of(model).terms
    if (terms.sizes > 1).any() and len(terms) <= 50 and len(table) <= 1000:
        tests = model.term_tests()[["statistic", "df", "p_value"]]
        tests = tests.assign(p_value=tests["p_value"].map(p_value))
        blocks.append(
            Grid.of(
                "Whole terms",
                tests.rename(columns={**_HEADINGS, "statistic": "chi-squared" if normal else "F"}),
            )
        )
    if result_of(model).mixed_likelihood is not None:
        return [*blocks, grouped.mixed_fit(model)]
    for key, row in statistics.iterrows():
        by_wald = assumed.weight_type == "sampling"
        if result_of(model).absorption is not None and "deviance" in row:
            test = f"Wald's test of the coefficients has the p-value {p_value(row['lr_p_value'])}. "
            deviance = f"Deviance {number(row['deviance'], 6)}. "
            blocks.append((deviance + test * (len(table) > 0) + _criteria(row)).rstrip())
            continue
        lead = f"{key[0]}: " if len(statistics) > 1 else ""
        blocks.append(lead + _fit_sentences(row, result_of(model).has_constant, by_wald))
    return [*blocks, *_departures(result_of(model), assumed)]


def _departures(result: FitResult, assumed: Assumptions) -> list[str]:
    """Give the test of proportional odds or hazards, where the rows are independent."""
    is_sampled = assumed.weight_type == "sampling" and result.roles.weights is not None
    if result.departures is None or assumed.cov_type in ("cluster", "HAC") or is_sampled:
        return []
    tests = result.departures.departure_tests.set_index("term")["p_value"]
    whole, terms = tests.iloc[-1], tests.iloc[:-1].sort_values()
    what = "hazards" if result.survival else "odds"
    found = f"The test of proportional {what} has the p-value {p_value(whole)}"
    if not whole < 0.05:
        return [f"{found}, and so finds no sure departure."] * (not np.isnan(whole))
    count = int(np.clip((terms < 0.05 / len(terms)).sum(), 1, 5))
    worst = in_words([repr(shorten(name)) for name in terms.index[:count]])
    if result.survival:
        return [
            f"{found}. The hazard ratio changes over time, most surely for {worst}, so read it as "
            "an average. A factor can go in strata()."
        ]
    return [
        f"{found}. The odds ratio differs between grades, most surely for {worst}, so read it as "
        "an average. Logistic regression does not assume it."
    ]


def _criteria(row: "pd.Series[float]") -> str:
    criteria = f"AIC {number(row['aic'], 6)}, BIC {number(row['bic'], 6)}." * (
        not np.isnan(row["aic"])
    )
    if "dispersion" in row:
        spread = number(row["pearson"] / (row["df_resid"] or np.nan))
        criteria = (
            f"Pearson's statistic is {spread} for each of {number(row['df_resid'], 9)} degrees of "
            "freedom. " + criteria
        )
    return criteria


def _fit_sentences(row: "pd.Series[float]", fit_intercept: bool, by_wald: bool) -> str:
    n = {name: number(value) for name, value in row.items()}
    if "check_loss" in row:
        return (
            f"The mean check loss is {n['check_loss']}, against {n['null_check_loss']} with no "
            f"predictor (pseudo R² {n['pseudo_r2']}, Wald p-value {p_value(row['f_p_value'])})."
        )
    criteria = _criteria(row)
    if "concordance" in row:
        return (
            f"Concordance {row['concordance']:.3f}. Against no predictor, the "
            f"{'Wald' if by_wald else 'likelihood-ratio'} test has the p-value "
            f"{p_value(row['lr_p_value'])}. {criteria}"
        ).rstrip()
    if "deviance" in row:
        return (
            f"Deviance {number(row['deviance'], 6)}, against {number(row['null_deviance'], 6)} "
            f"with no predictor ({'Wald' if by_wald else 'likelihood-ratio'} p-value "
            f"{p_value(row['lr_p_value'])}). {criteria}"
        ).rstrip()
    r2 = (
        "R²"
        if fit_intercept
        else "With no intercept, R² is measured from 0 and not from the mean: uncentred R²"
    )
    within = f", within R² {n['within_r2']}" if row.get("within_r2", 0) > 1e-12 else ""
    return (
        f"{r2} {n['r2']} (adjusted {n['adj_r2']}){within}. Residual standard deviation "
        f"{n['sigma']} on {number(row['df_resid'], 9)} degrees of freedom. F {n['f_statistic']}, "
        f"p-value {p_value(row['f_p_value'])}. {criteria}{' ' * bool(criteria)}Condition number "
        f"{n['condition_number']}."
    )
