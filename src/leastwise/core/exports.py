"""The version, and where each public name lives. Those modules are imported on first use."""

from importlib import import_module
from typing import Any

from leastwise.core.startup import collector_paused

__version__ = "0.3.0"

_MODULES = {
    "core.errors": "ConvergenceWarning DataWarning InputError",
    "results.model_path": "ModelPath",
    "data.readers.files": "read_table",
    "estimators.additive": "Additive GLMAdditive LogisticAdditive",
    "estimators.components": "PCR PLS",
    "estimators.search.bayes": "BayesianSelection",
    "estimators.penalized.group_lasso": "GroupLasso GroupLassoCV",
    "estimators.penalized.lasso": "ElasticNet Lasso",
    "estimators.penalized.lasso_cv": "ElasticNetCV LassoCV",
    "estimators.unpenalized.glm": "GLM",
    "estimators.penalized.glm": "GLMLasso GLMLassoCV",
    "estimators.unpenalized.lda": "LDA",
    "estimators.search.least_angle": "LeastAngle",
    "estimators.unpenalized.linear": "LinearRegression",
    "estimators.unpenalized.logistic": "Logistic",
    "estimators.unpenalized.quantile": "Quantile",
    "estimators.unpenalized.ordinal": "Ordinal",
    "estimators.unpenalized.cox": "Cox",
    "estimators.penalized.cox": "CoxLasso CoxLassoCV",
    "estimators.unpenalized.mixed": "Mixed",
    "estimators.penalized.logistic": (
        "LogisticLasso LogisticLassoCV LogisticGroupLasso LogisticGroupLassoCV"
    ),
    "estimators.search.logistic_stepwise": "LogisticStepwise",
    "estimators.penalized.paths": "penalized_path",
    "estimators.penalized.proximal": "power_method proximal_gradient",
    "estimators.penalized.ridge": "Ridge RidgeCV",
    "estimators.search.stagewise": "Stagewise",
    "estimators.search.stepwise": "Stepwise",
    "estimators.search.best_subset": "BestSubset",
    "report.model_table": "model_table",
    "solvers.proximal": "hard_threshold soft_threshold",
    "resampling.bias_variance": "bias_variance",
    "comparing.compare": "compare",
    "fitting.fit": "fit fit_stream",
    "fitting.treatment": "treatment_effect",
    "model_files.files": "load save",
    "resampling.stability": "stability",
}


def exported(name: str) -> Any:
    """Give the public class or function of some name, or None if there is none."""
    for module, names in _MODULES.items():
        if name in names.split():
            with collector_paused():
                return getattr(import_module(f"leastwise.{module}"), name)
    return None
