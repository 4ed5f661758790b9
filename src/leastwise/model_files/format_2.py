"""The migration from format 2. What `in_todays_terms` does, format 1 needs too."""

import ast
import json
import re
from typing import Any

from leastwise.model_files.format_3 import Json

_WEIGHT_TYPES = {"Logistic": "frequency", "GLM": "precision"}


def as_format_3(body: Json) -> Json:
    """Only a model from `compare` answers every row, and format 2 does not say which those are."""
    request = body["request"] | {"answers_every_row": False}
    request["clusters"] = clusters_of(request["clusters"])
    added: Json = {"columns": {}, "spread": None, "nested_deviances": None}
    added |= {"structure": None, "groups": [], "known_errors": None, "later_errors": None}
    added["basis"] = body.get("basis") and _by_term(body["basis"])
    return body | added | {"request": request, "state": body["state"] | assumptions_of(body)}


def clusters_of(name: str | None) -> tuple[str, ...]:
    """An older fit had one column of clusters at most."""
    return () if name is None else (name,)


def _by_term(basis: Json) -> list[Json]:
    """Format 2 lists the pieces of all terms together, and the pairs are last."""
    n_plain = len(basis["first"]) - len(basis["second"])
    records = []
    start = 0
    for term in basis["terms"]:
        stop = start + len(term["columns"])
        records.append(term | {"first": basis["first"][start:stop]})
        if start >= n_plain:
            records[-1]["second"] = basis["second"][start - n_plain : stop - n_plain]
        start = stop
    return records


def assumptions_of(body: Json) -> Json:
    """Give what the standard errors of an older fit rest on, which was just its arguments."""
    given = {"weight_type": "frequency"} | body["parameters"]
    return {name: given[name] for name in ("weight_type", "cov_type") if "cov_type" in given}


def in_todays_terms(body: Json) -> Json:
    """Spell out what an older release meant, where the same words now mean something else."""
    text = json.dumps(body)
    for record in _records(body):
        if re.search("[&|]", name := record["name"]) and (new := _with_tight_logic(name)) != name:
            text = text.replace(json.dumps(name)[1:-1], json.dumps(new)[1:-1])
    body = dict(json.loads(text))
    for record in _records(body):
        for call, learnt in record["state"]["items"]:
            if call.startswith("ns(") and not learnt["items"]:  # it was the column as it stands
                learnt["items"].append(["origin", 0.0])
    if body["estimator"] in _WEIGHT_TYPES:
        body["parameters"]["weight_type"] = _WEIGHT_TYPES[body["estimator"]]
    if body["estimator"].endswith("Additive"):  # they were tuned on folds
        del body["parameters"]["cv"]
    if body["estimator"] == "Additive":
        body["parameters"]["link"] = "identity"
    return body


def _records(value: Any) -> list[Json]:
    """Find the expressions."""
    if isinstance(value, dict) and "expression" in (value.get("type"), value.get("kind")):
        return [value]
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [record for part in parts if isinstance(part, dict | list) for record in _records(part)]


def _with_tight_logic(name: str) -> str:
    """Put I() round each & or | beside a comparison, since they used to bind before it."""
    tree = ast.parse(re.sub(r"`([^`]*)`", lambda match: f"Q({match[1]!r})", name), mode="eval")
    before = ast.unparse(tree)
    for node in (each for each in ast.walk(tree) if isinstance(each, ast.Compare)):
        node.left, *node.comparators = (
            ast.Call(ast.Name("I"), [side], [])
            if isinstance(getattr(side, "op", None), ast.BitAnd | ast.BitOr)
            else side
            for side in (node.left, *node.comparators)
        )
    return name if ast.unparse(tree) == before else ast.unparse(tree)
