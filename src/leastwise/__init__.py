"""Linear regression and classification: fast, with every answer checked.

Names are imported when first used, so that `leastwise --help` starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from leastwise.core.startup import collector_paused

if TYPE_CHECKING:
    from leastwise.core.errors import ConvergenceWarning, DataWarning, InputError
    from leastwise.core.path import ModelPath
    from leastwise.data.files import read_table
    from leastwise.estimators.additive.models import Additive, LogisticAdditive
    from leastwise.estimators.components import PCR, PLS
    from leastwise.estimators.penalized.glm import GLMLasso, GLMLassoCV
    from leastwise.estimators.penalized.group_lasso import GroupLasso, GroupLassoCV
    from leastwise.estimators.penalized.lasso import ElasticNet, Lasso
    from leastwise.estimators.penalized.lasso_cv import ElasticNetCV, LassoCV
    from leastwise.estimators.penalized.logistic import (
        LogisticGroupLasso,
        LogisticGroupLassoCV,
        LogisticLasso,
        LogisticLassoCV,
    )
    from leastwise.estimators.penalized.paths import penalized_path
    from leastwise.estimators.penalized.proximal import power_method, proximal_gradient
    from leastwise.estimators.penalized.ridge import Ridge, RidgeCV
    from leastwise.estimators.search.bayes import BayesianSelection
    from leastwise.estimators.search.best_subset import BestSubset
    from leastwise.estimators.search.least_angle import LeastAngle
    from leastwise.estimators.search.logistic_stepwise import LogisticStepwise
    from leastwise.estimators.search.stagewise import Stagewise
    from leastwise.estimators.search.stepwise import Stepwise
    from leastwise.estimators.unpenalized.glm import GLM
    from leastwise.estimators.unpenalized.lda import LDA
    from leastwise.estimators.unpenalized.linear import LinearRegression
    from leastwise.estimators.unpenalized.logistic import Logistic
    from leastwise.report.model_table import model_table
    from leastwise.solvers.proximal import hard_threshold, soft_threshold
    from leastwise.workflow.bias_variance import bias_variance
    from leastwise.workflow.comparing.compare import compare
    from leastwise.workflow.fitting import fit, fit_stream
    from leastwise.workflow.model_files.files import load, save
    from leastwise.workflow.stability import stability

__version__ = "0.3.0"

__all__ = [
    "GLM",
    "LDA",
    "PCR",
    "PLS",
    "Additive",
    "BayesianSelection",
    "BestSubset",
    "ConvergenceWarning",
    "DataWarning",
    "ElasticNet",
    "ElasticNetCV",
    "GLMLasso",
    "GLMLassoCV",
    "GroupLasso",
    "GroupLassoCV",
    "InputError",
    "Lasso",
    "LassoCV",
    "LeastAngle",
    "LinearRegression",
    "Logistic",
    "LogisticAdditive",
    "LogisticGroupLasso",
    "LogisticGroupLassoCV",
    "LogisticLasso",
    "LogisticLassoCV",
    "LogisticStepwise",
    "ModelPath",
    "Ridge",
    "RidgeCV",
    "Stagewise",
    "Stepwise",
    "bias_variance",
    "compare",
    "fit",
    "fit_stream",
    "hard_threshold",
    "load",
    "model_table",
    "penalized_path",
    "power_method",
    "proximal_gradient",
    "read_table",
    "save",
    "soft_threshold",
    "stability",
]

_MODULES = {
    "core.errors": "ConvergenceWarning DataWarning InputError",
    "core.path": "ModelPath",
    "data.files": "read_table",
    "estimators.additive.models": "Additive LogisticAdditive",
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
    "workflow.bias_variance": "bias_variance",
    "workflow.comparing.compare": "compare",
    "workflow.fitting": "fit fit_stream",
    "workflow.model_files.files": "load save",
    "workflow.stability": "stability",
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names.split():
            with collector_paused():
                value = globals()[name] = getattr(import_module(f"leastwise.{module}"), name)
            return value
    raise AttributeError(f"module 'leastwise' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
