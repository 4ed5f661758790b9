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
    from leastwise.estimators.bayes import BayesianSelection
    from leastwise.estimators.group_lasso import GroupLasso, GroupLassoCV
    from leastwise.estimators.lasso import ElasticNet, Lasso
    from leastwise.estimators.lasso_cv import ElasticNetCV, LassoCV
    from leastwise.estimators.lda import LDA
    from leastwise.estimators.least_angle import LeastAngle
    from leastwise.estimators.linear import LinearRegression
    from leastwise.estimators.logistic import Logistic
    from leastwise.estimators.logistic_group_lasso import LogisticGroupLasso, LogisticGroupLassoCV
    from leastwise.estimators.logistic_lasso import LogisticLasso, LogisticLassoCV
    from leastwise.estimators.logistic_stepwise import LogisticStepwise
    from leastwise.estimators.paths import penalized_path
    from leastwise.estimators.proximal import power_method, proximal_gradient
    from leastwise.estimators.ridge import Ridge, RidgeCV
    from leastwise.estimators.stagewise import Stagewise
    from leastwise.estimators.stepwise import Stepwise
    from leastwise.estimators.subset import BestSubset
    from leastwise.solvers.proximal import hard_threshold, soft_threshold
    from leastwise.workflow.bias_variance import bias_variance
    from leastwise.workflow.compare import compare
    from leastwise.workflow.fitting import fit
    from leastwise.workflow.model_files import load, save
    from leastwise.workflow.stability import stability
    from leastwise.workflow.streaming.fitting import fit_stream

__version__ = "0.1.0"

__all__ = [
    "LDA",
    "BayesianSelection",
    "BestSubset",
    "ConvergenceWarning",
    "DataWarning",
    "ElasticNet",
    "ElasticNetCV",
    "GroupLasso",
    "GroupLassoCV",
    "InputError",
    "Lasso",
    "LassoCV",
    "LeastAngle",
    "LinearRegression",
    "Logistic",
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
    "estimators.bayes": "BayesianSelection",
    "estimators.group_lasso": "GroupLasso GroupLassoCV",
    "estimators.lasso": "ElasticNet Lasso",
    "estimators.lasso_cv": "ElasticNetCV LassoCV",
    "estimators.lda": "LDA",
    "estimators.least_angle": "LeastAngle",
    "estimators.linear": "LinearRegression",
    "estimators.logistic": "Logistic",
    "estimators.logistic_group_lasso": "LogisticGroupLasso LogisticGroupLassoCV",
    "estimators.logistic_lasso": "LogisticLasso LogisticLassoCV",
    "estimators.logistic_stepwise": "LogisticStepwise",
    "estimators.paths": "penalized_path",
    "estimators.proximal": "power_method proximal_gradient",
    "estimators.ridge": "Ridge RidgeCV",
    "estimators.stagewise": "Stagewise",
    "estimators.stepwise": "Stepwise",
    "estimators.subset": "BestSubset",
    "solvers.proximal": "hard_threshold soft_threshold",
    "workflow.bias_variance": "bias_variance",
    "workflow.compare": "compare",
    "workflow.fitting": "fit",
    "workflow.model_files": "load save",
    "workflow.stability": "stability",
    "workflow.streaming.fitting": "fit_stream",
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
