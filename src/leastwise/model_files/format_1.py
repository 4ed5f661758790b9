"""The migration from format 1, which held an estimator's attributes by their names in Python."""

from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.core.families import Gaussian, family_of_classes
from leastwise.core.path import CoefPath
from leastwise.data.encoding.encoder import Encoder
from leastwise.data.encoding.roles import Roles
from leastwise.estimators.search.bayes import median_model
from leastwise.estimators.search.best_subset import subset_columns
from leastwise.inference.estimates import Estimates
from leastwise.inference.weights import SampleSize
from leastwise.model_files.format_2 import assumptions_of, clusters_of
from leastwise.model_files.format_3 import VARIABLES
from leastwise.model_files.values import decode
from leastwise.results.result import FitResult, Inference
from leastwise.results.sections import sections_among
from leastwise.solvers.selection.criteria import Criterion

_RECORDS: dict[str, Any] = VARIABLES | {
    "encoder": Encoder, "path": CoefPath, "sample-size": SampleSize,
    "criterion": Criterion, "term": dict, "terms": dict,
    "roles": lambda clusters=None, **parts: Roles(clusters=clusters_of(clusters), **parts),
    "estimates": lambda **parts: Estimates(cov_sqrt=parts.pop("spread"), **parts),
}  # fmt: skip
_STATE = {
    "_rss": "rss", "_total_squares": "total_squares", "_target_means": "target_means",
    "_log_weights": "log_weights", "_counts": "class_weights", "_deviance": "deviance",
    "_caution": "caution", "_centre": "centre",
}  # fmt: skip
_ELSEWHERE = "coef_", "intercept_", "classes_", "path_", "n_features_in_", "feature_names_in_"


def from_format_1(body: dict[str, Any]) -> FitResult:
    old = {
        name: decode(value, lambda kind, parts: _RECORDS[kind](**parts))
        for name, value in body["fitted"].items()
    }
    terms = old["_encoder"].terms()
    details = {
        name[:-1]: value
        for name, value in old.items()
        if name[-1] == "_" and name not in _ELSEWHERE
    }
    state = {new: old[name] for name, new in _STATE.items() if name in old}
    inference = None
    if "_estimates" in old:
        correlations = old.get("_correlations", np.empty(0))
        inference = Inference(old["_estimates"], old["_size"], old["_weighted"], correlations)
    if "_listed" in old:
        state["subsets"] = subset_columns(old["_listed"], old["_criterion"])
    if "inclusion_probabilities_" in old:
        details["selected"] = median_model(old["inclusion_probabilities_"])
    return FitResult(
        old["_encoder"], terms, old["_roles"],
        family_of_classes(old["classes_"]) if "classes_" in old else Gaussian(),
        old["_n_rows"], old["_target_names"], old["coef_"], old["intercept_"],
        bool(body["parameters"].get("fit_intercept", True)),
        path=replace(old["path_"], terms=terms) if "path_" in old else None, inference=inference,
        **sections_among(details | state | assumptions_of(body)),
    )  # fmt: skip
