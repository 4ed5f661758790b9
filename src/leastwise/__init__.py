"""Linear regression and classification: fast, with every answer checked.

Names are imported when first used, so that `leastwise --help` starts at once.
"""

from typing import TYPE_CHECKING, Any

from leastwise.core.exports import __version__ as __version__
from leastwise.core.exports import exported as _exported

if TYPE_CHECKING:
    from leastwise.comparing.compare import compare
    from leastwise.core.errors import ConvergenceWarning, DataWarning, InputError
    from leastwise.data.readers.files import read_table
    from leastwise.estimators.additive import Additive, GLMAdditive, LogisticAdditive
    from leastwise.estimators.components import PCR, PLS
    from leastwise.estimators.penalized.cox import CoxLasso, CoxLassoCV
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
    from leastwise.estimators.unpenalized.cox import Cox
    from leastwise.estimators.unpenalized.glm import GLM
    from leastwise.estimators.unpenalized.lda import LDA
    from leastwise.estimators.unpenalized.linear import LinearRegression
    from leastwise.estimators.unpenalized.logistic import Logistic
    from leastwise.estimators.unpenalized.mixed import Mixed
    from leastwise.estimators.unpenalized.ordinal import Ordinal
    from leastwise.estimators.unpenalized.quantile import Quantile
    from leastwise.fitting.fit import fit, fit_stream
    from leastwise.fitting.treatment import treatment_effect
    from leastwise.model_files.files import load, save
    from leastwise.report.model_table import model_table
    from leastwise.resampling.bias_variance import bias_variance
    from leastwise.resampling.stability import stability
    from leastwise.results.model_path import ModelPath
    from leastwise.solvers.proximal import hard_threshold, soft_threshold

__all__ = [
    "GLM",
    "LDA",
    "PCR",
    "PLS",
    "Additive",
    "BayesianSelection",
    "BestSubset",
    "ConvergenceWarning",
    "Cox",
    "CoxLasso",
    "CoxLassoCV",
    "DataWarning",
    "ElasticNet",
    "ElasticNetCV",
    "GLMAdditive",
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
    "Mixed",
    "ModelPath",
    "Ordinal",
    "Quantile",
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
    "treatment_effect",
]


def __getattr__(name: str) -> Any:
    if (value := _exported(name)) is None:
        raise AttributeError(f"module 'leastwise' has no attribute {name!r}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
