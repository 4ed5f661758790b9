"""What a summary says of clusters, absorbed effects, instruments and random terms."""

from leastwise.core.errors import in_words
from leastwise.estimators.base import LinearModel, result_of
from leastwise.report.document import Grid, number, p_value, plain
from leastwise.results.result import FitResult


def kind_of_errors(result: FitResult) -> str:
    """Name the standard errors, in words that can follow "with". Classical ones have no name."""
    assumed, inference = result.assumptions, result.inference
    if assumed is None or inference is None or assumed.cov_type == "classical":
        return ""
    counts = inference.estimates[0].cluster_counts
    names = list(map(plain, assumed.cluster_names or []))
    if assumed.cov_type == "HAC" and counts:
        is_pooled = len(names) == 1 and counts[0] < result.n_rows
        periods = f"{counts[0]:,} periods of {names[-1]}" if names else "the rows in their order"
        within = f", within {names[0]}" if names[1:] else ""
        authors = "Driscoll-Kraay" if is_pooled else "Newey-West"
        return f"{authors} standard errors, to lag {assumed.lags} over {periods}{within}"
    if not (names and counts):
        return f"{assumed.cov_type} standard errors"
    return f"standard errors clustered by {clusters_of(result)}"


def clusters_of(result: FitResult) -> str:
    assumed, inference = result.assumptions, result.inference
    if not (assumed and inference and assumed.cov_type == "cluster" and assumed.cluster_names):
        return ""
    counts = zip(assumed.cluster_names, inference.estimates[0].cluster_counts, strict=False)
    return in_words([f"{plain(name)} ({count:,})" for name, count in counts])


def absorbed(result: FitResult) -> list[str]:
    found = result.absorption
    if found is None:
        return []
    sizes = zip(result.groups, found.level_counts, strict=True)
    factors = in_words([f"{plain(each.groups.name)} ({count:,} levels)" for each, count in sizes])
    left_out = [
        f"{count:,} {'row' if count == 1 else 'rows'} {why}"
        for count, why in (
            (found.n_singletons, "alone in a level"),
            (found.n_eventless, "in levels that are all 0"),
        )
        if count
    ]
    sentences = [f"The effects of {factors} are absorbed."]
    sentences += [f"Left out: {in_words(left_out)}."] * bool(left_out)
    sentences += [
        f"The effects absorb {in_words(list(map(plain, found.absorbed_columns)))}."
    ] * bool(found.absorbed_columns)
    residual = number(result.certificate.equation_residual, 2)
    return [" ".join([*sentences, f"The residual of their equations is {residual}."])]


def in_brief(result: FitResult) -> list[str]:
    """Say what a model has beside its terms."""
    structure = result.roles.structure
    sentences = absorbed(result)
    if structure.random:
        names = dict.fromkeys(
            f"{plain(each.groups.name)} ({len(each.groups):,} groups)" for each in result.groups
        )
        sentences.append(f"It has random terms for {in_words(list(names))}.")
    if structure.instruments:
        sentences.append(
            f"The instruments for {plain(in_words(list(structure.endogenous)))} are "
            f"{plain(structure.instruments)}. That estimate is an effect only if they bear on the "
            "target in no other way."
        )
    return sentences


def first_stage(model: LinearModel) -> list[Grid]:
    result = result_of(model)
    if result.first_stage is None:
        return []
    table = model.first_stage()
    table = table if len(table) > 1 else table.drop(columns="conditional_f")
    table = table.assign(p_value=table["p_value"].map(p_value))
    headings = {
        "f_statistic": "F", "df_resid": "residual df", "p_value": "p-value",
        "partial_r2": "partial R²", "conditional_f": "conditional F",
    }  # fmt: skip
    instruments = plain(result.roles.structure.instruments)
    title = f"First stage of two-stage least squares, with the instruments {instruments}"
    return [Grid.of(title, table.rename(columns=headings))]


def variance_components(model: LinearModel) -> list[str | Grid]:
    result = result_of(model)
    if result.mixed_likelihood is None or not result.groups:
        return []
    table = model.variance_components().rename(columns={"std_dev": "std dev"})
    sizes = {each.groups.name: f"{len(each.groups):,}" for each in result.groups}
    cells = table.map(lambda value: number(value) if value == value else "")
    cells.insert(0, "groups", [sizes.get(name, "") for name, _ in table.index])
    rows = [f"{name} / {term}" if term else name for name, term in table.index]
    return [Grid.of("Variance components", cells.set_axis(rows).rename_axis("group / term"))]


def mixed_fit(model: LinearModel) -> str:
    row = model.fit_statistics().iloc[0]
    likelihood, aic, bic = (number(row[name], 6) for name in ("log_likelihood", "aic", "bic"))
    criteria = f"{likelihood}, AIC {aic}, BIC {bic}."
    if "sigma" not in row:
        return (
            "Fitted by Laplace's approximation. Each coefficient is the effect within a group. "
            f"Log-likelihood {criteria}"
        )
    return (
        "Fitted by REML, with Satterthwaite's degrees of freedom. The fixed terms explain "
        f"{row['marginal_r2']:.1%} of the variance, and with the random terms "
        f"{row['conditional_r2']:.1%}. Restricted log-likelihood {criteria}"
    )
