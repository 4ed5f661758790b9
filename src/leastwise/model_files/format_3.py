"""A `FitResult` as the JSON of format 3, and back. `docs/model-files.md` documents every key."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from leastwise.core.families import (
    GENERALIZED,
    CheckLoss,
    Family,
    Gaussian,
    Graded,
    Hazards,
    Multiplicative,
    family_of_classes,
)
from leastwise.core.path import CoefPath, table_columns
from leastwise.core.terms import Term, Terms
from leastwise.core.types import Array, Indices, Matrix
from leastwise.data.columns.column import Column
from leastwise.data.encoding.basis import Basis, Labels, Main, Pair, Part, Pieces
from leastwise.data.encoding.encoder import Encoder
from leastwise.data.encoding.groups import Groups
from leastwise.data.encoding.roles import Roles
from leastwise.data.formulas.date_parts import DatePart
from leastwise.data.formulas.expressions import Expression
from leastwise.data.formulas.structure import Structure
from leastwise.data.formulas.surv import Surv
from leastwise.data.formulas.variables import CodeIndicator, GapIndicator, Variable, sources_of
from leastwise.inference.conformal import Calibration, LaterErrors, Spread
from leastwise.inference.estimates import Estimates
from leastwise.inference.nested import NestedDeviances
from leastwise.inference.weights import SampleSize
from leastwise.inputs.structured import Slopes
from leastwise.model_files.values import decode, encode
from leastwise.results.group_effects import GroupEffects, RandomEffects
from leastwise.results.result import FitResult, Inference
from leastwise.results.sections import sections_among

Json = dict[str, Any]
VARIABLES: dict[str, Any] = {
    "column": Variable,
    "expression": Expression,
    "gap-indicator": GapIndicator,
    "code-indicator": CodeIndicator,
    "date-part": DatePart,
    "survival": Surv,
}
_REQUEST = (
    "formula",
    "weights",
    "cv_groups",
    "missing",
    "positive_class",
    "decimal_comma",
    "answers_every_row",
)
_ESTIMATES = (
    "values",
    "loading",
    "kept",
    "n_intercepts",
    "nulls",
    "cov_sqrt",
    "df",
    "blind",
    "cluster_counts",
    "covariance_moves",
)
_GROUP_ARRAYS = "effects", "typical", "root", "conditional", "shifts"


def to_json(result: FitResult) -> Json:
    encoder = result.encoder
    roles = result.roles
    inference = result.inference
    classes = result.classes
    known = result.known_errors
    family: Any = result.family
    return {
        **_encoder(encoder),
        "columns": {k: each.record() for k, each in {**roles.columns, **encoder.columns}.items()},
        "basis": result.basis and _basis(result.basis),
        "response": roles.response and _variable(roles.response),
        "targets": result.target_names,
        "family": result.family.name,
        "link": result.family.link,
        "family_settings": _each(
            encode, asdict(family) if type(family) in GENERALIZED.values() else family.settings
        ),
        "offset": roles.offset and _variable(roles.offset),
        "classes": None if classes is None else encode(classes),
        "has_intercept": result.fit_intercept,
        "intercept": np.asarray(result.intercept).tolist(),
        "coefficients": result.coef.tolist(),
        "n_rows": result.n_rows,
        "level_shares": result.level_shares,
        "term_means": encode(result.term_means),
        "percentiles": {name: each.tolist() for name, each in result.percentiles.items()},
        "positive_share": result.positive_share,
        "smearing": encode(result.smearing),
        "residual_quantiles": encode(result.residual_quantiles),
        "spread": result.spread and _each(encode, vars(result.spread)),
        "known_errors": known
        and {"spread": _each(encode, vars(known.spread)), "quantiles": encode(known.quantiles)},
        "later_errors": result.later_errors and _each(encode, result.later_errors._asdict()),
        "nested_deviances": encode(result.nested_deviances.to_keep()),
        "request": {name: roles.__dict__[name] for name in _REQUEST}
        | {"clusters": list(roles.clusters)},
        "structure": asdict(roles.structure) if roles.structure else None,
        "groups": list(map(_groups, result.groups)),
        "details": _each(encode, result.section_values(False)),
        "state": _each(encode, result.section_values(True)),
        "path": result.path and _path(result.path, result.coef),
        "inference": inference
        and {
            "n": inference.size.n,
            "fractional": inference.size.fractional,
            "weighted": inference.weighted,
            "correlations": encode(inference.correlations),
            "estimates": [
                {name: encode(each.__dict__[name]) for name in _ESTIMATES}
                for each in inference.estimates
            ],
        },
    }


def from_json(body: Json) -> FitResult:
    encoder = _read_encoder(body)
    terms = encoder.terms()
    intercept = body["intercept"]
    response, offset = (body.get(k) and _read_variable(body[k]) for k in ("response", "offset"))
    columns = {name: Column.of_record(record) for name, record in body["columns"].items()}
    encoder.columns = {name: columns[name] for name in encoder.sources if name in columns}
    structure = Structure.of_record(body["structure"]) if body["structure"] else Structure()
    groups = tuple(map(_read_groups, body["groups"]))
    request = body["request"] | {"clusters": tuple(body["request"]["clusters"])}
    essential = [*sources_of([each for each in (response, offset) if each]), *structure.sources]
    essential += [name for each in groups for name in each.sources]
    side_columns = {name: columns[name] for name in essential if name in columns}
    inference, known, later = (body[key] for key in ("inference", "known_errors", "later_errors"))
    basis = body["basis"] and _read_basis(body["basis"], int(terms.sizes.sum()))
    return FitResult(
        encoder,
        basis.terms if basis else terms,
        Roles(response, offset=offset, structure=structure, columns=side_columns, **request),
        _read_family(body),
        body["n_rows"],
        body["targets"],
        np.array(body["coefficients"], np.float64),
        np.array(intercept, np.float64) if isinstance(intercept, list) else float(intercept),
        body["has_intercept"],
        path=body["path"] and _read_path(body["path"], terms),
        inference=inference
        and Inference(
            [Estimates(**_each(decode, each)) for each in inference["estimates"]],
            SampleSize(inference["n"], inference["fractional"]),
            inference["weighted"],
            decode(inference["correlations"]),
        ),
        basis=basis,
        groups=groups,
        level_shares=body["level_shares"],
        term_means=decode(body.get("term_means")),
        percentiles={name: np.array(each) for name, each in body.get("percentiles", {}).items()},
        positive_share=body.get("positive_share"),
        smearing=decode(body["smearing"]),
        residual_quantiles=decode(body["residual_quantiles"]),
        spread=body["spread"] and Spread(**_each(decode, body["spread"])),
        known_errors=known
        and Calibration(Spread(**_each(decode, known["spread"])), decode(known["quantiles"])),
        later_errors=later and LaterErrors(**_each(decode, later)),
        nested_deviances=NestedDeviances(found=decode(body["nested_deviances"])),
        **sections_among(_each(decode, body["details"] | body["state"])),
    )


def _encoder(encoder: Encoder) -> Json:
    terms = zip(encoder.terms().named, encoder.by_term(), strict=True)
    return {
        "n_inputs": encoder.n_features,
        "fills": encoder.fills,
        "variables": list(map(_variable, encoder.variables)),
        "terms": [
            {"name": term.name, "columns": term.columns, "products": parts} for term, parts in terms
        ],
    }


def _read_encoder(record: Json) -> Encoder:
    variables = list(map(_read_variable, record["variables"]))
    encoder = Encoder(record["n_inputs"], variables, fills=record["fills"])
    for term in record["terms"]:
        *margins, whole = ([(v, full) for v, full in product] for product in term["products"])
        encoder.add_term(margins, whole)
    if [list(term.columns) for term in encoder.terms().named] != [
        term["columns"] for term in record["terms"]
    ]:
        raise ValueError("its terms do not match its columns")
    return encoder


def _groups(effects: GroupEffects) -> Json:
    groups, slopes = effects.groups, effects.slopes
    return {
        "type": effects.kind,
        "by": list(groups.columns),
        "levels": encode(groups.values),
        "mixture": encode(groups.mixture),
        "slopes": slopes and _encoder(slopes.encoder) | {"has_intercept": slopes.has_intercept},
    } | {name: encode(vars(effects)[name]) for name in _GROUP_ARRAYS if name in vars(effects)}


def _read_groups(record: Json) -> GroupEffects:
    groups = Groups(tuple(record["by"]), decode(record["levels"]), decode(record["mixture"]))
    slopes = record["slopes"] and Slopes(
        _read_encoder(record["slopes"]), record["slopes"]["has_intercept"]
    )
    arrays = {name: decode(record[name]) for name in _GROUP_ARRAYS if name in record}
    kind: Any = RandomEffects if record["type"] == "random" else GroupEffects
    found: GroupEffects = kind(record["type"], groups, slopes=slopes, **arrays)
    return found


def _read_family(body: Json) -> Family:
    settings = _each(decode, body["family_settings"])
    if body["family"] == "ordinal":
        return Graded(decode(body["classes"]), **settings)
    if body["classes"] is not None:
        return family_of_classes(decode(body["classes"]))
    if body["family"] == "gaussian":
        return Multiplicative() if body["link"] == "log" else Gaussian()
    kinds: dict[str, Any] = GENERALIZED | {"quantile": CheckLoss, "cox": Hazards}
    family: Family = kinds[body["family"]](**settings)
    return family


def _each(convert: Any, values: Mapping[str, Any]) -> Json:
    return {name: convert(value) for name, value in values.items()}


def _variable(variable: Variable) -> Json:
    return {
        "name": variable.name,
        "type": next(name for name, kind in VARIABLES.items() if type(variable) is kind),
        "levels": variable.levels,
        "width": variable.width,
        "sums_to_zero": variable.sums_to_zero,
        "is_logical": variable.is_logical,
        "precision": variable.precision,
    } | {
        k: encode(vars(variable)[k])
        for k in ("state", "column", "part", "last_day", "code")
        if k in vars(variable)
    }


def _read_variable(record: Json) -> Variable:
    fields = _each(decode, record)
    variable: Variable = VARIABLES[fields.pop("type")](**fields)
    return variable


def _basis(basis: Basis) -> list[Json]:
    def rows(pieces: Pieces) -> list[list[Any]]:
        found = zip(*(each.tolist() for each in pieces), strict=True)
        return [[value if np.isfinite(value) else None for value in row] for row in found]

    def fields(part: Part) -> Json:
        if isinstance(part, Labels):
            return {"column": part.column, "part": part.part, "labels": part.values.tolist()}
        if isinstance(part, Pair):
            return {"first": rows(part.first), "second": rows(part.second)}
        return {"first": rows(part.pieces)}

    return [
        {"name": term.name, "columns": term.columns, "inputs": sorted(term.variables)}
        | fields(part)
        for term, part in zip(basis.terms.named, basis.parts, strict=True)
    ]


def _read_basis(records: list[Json], n_columns: int) -> Basis:
    places = np.arange(n_columns)

    def pieces(rows: list[list[Any]]) -> Pieces:
        columns, lows, highs, centres = np.array(rows, np.float64).reshape(-1, 4).T
        ends = np.where(np.isnan(lows), -np.inf, lows), np.where(np.isnan(highs), np.inf, highs)
        return Pieces(places[columns.astype(np.intp)], *ends, centres)

    def part(record: Json) -> Part:
        if "labels" in record:
            return Labels(int(places[record["column"]]), record["part"], np.array(record["labels"]))
        if "second" in record:
            return Pair(pieces(record["first"]), pieces(record["second"]))
        return Main(pieces(record["first"]))

    terms = [Term(t["name"], tuple(t["columns"]), frozenset(t["inputs"])) for t in records]
    return Basis(list(map(part, records)), Terms(terms))


def _path(path: CoefPath, chosen: Array) -> Json:
    """Store each model as its changes from the one stored before it."""
    flat = path.values.reshape(len(path), -1)
    facts = path.facts
    stored = np.flatnonzero(~np.isnan(flat).any(axis=1))
    if "dual_gap" not in facts and "df" not in facts:  # its length is not the user's choice
        stored = stored[
            _affordable(flat[stored], chosen[..., path.support].ravel(), path.n_columns)
        ]
        facts = table_columns(path)
    models: list[Json | None] = [None] * len(path)
    for i, before in zip(stored, [np.zeros(flat.shape[1]), *flat[stored]], strict=False):
        at = np.flatnonzero(flat[i] != before)
        models[i] = {
            "at": at.tolist() if len(at) < len(before) else None,
            "values": flat[i, at].tolist(),
        }
    return {
        "columns": path.support.tolist(),
        "intercepts": encode(path.intercepts),
        "table": _each(encode, facts),
        "models": models,
    }


def _affordable(models: Matrix, chosen: Array, n_columns: int) -> Indices:
    """Give every model if that is cheap, or else the first, the chosen, and some evenly spaced."""
    costs = np.count_nonzero(np.diff(models, axis=0, prepend=0.0), axis=1).cumsum()
    budget = 20_000 + 10 * n_columns
    if costs[-1] <= budget:
        return np.arange(len(models))
    n_first = int(costs.searchsorted(budget / 2))
    spaced = np.linspace(n_first, len(models) - 1, 5 + budget // 2 // models.shape[1]).astype(
        np.intp
    )
    return np.unique([*range(n_first), *spaced, np.abs(models - chosen).sum(axis=1).argmin()])


def _read_path(record: Json, terms: Terms) -> CoefPath:
    intercepts = decode(record["intercepts"])
    support = np.array(record["columns"], np.intp)
    values = np.full((*intercepts.shape, len(support)), np.nan)
    current = np.zeros(values[0].size)
    for i, model in enumerate(record["models"]):
        if model is not None:
            current[slice(None) if model["at"] is None else model["at"]] = model["values"]
            values[i] = current.reshape(values.shape[1:])
    return CoefPath(
        int(terms.sizes.sum()), support, values, intercepts, _each(decode, record["table"]), terms
    )
