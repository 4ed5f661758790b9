"""The distributions of a target, each with its loss."""

from leastwise.core.families.base import Family
from leastwise.core.families.binomial import Binomial
from leastwise.core.families.check_loss import CheckLoss
from leastwise.core.families.gaussian import Gaussian, Multiplicative
from leastwise.core.families.generalized import GeneralizedFamily
from leastwise.core.families.graded import Graded
from leastwise.core.families.hazards import Hazards
from leastwise.core.families.multinomial import Multinomial, family_of_classes
from leastwise.core.families.negative_binomial import NegativeBinomial
from leastwise.core.families.power import Gamma, Poisson, QuasiPoisson, Tweedie

__all__ = [
    "GENERALIZED",
    "Binomial",
    "CheckLoss",
    "Family",
    "Gaussian",
    "GeneralizedFamily",
    "Graded",
    "Hazards",
    "Multinomial",
    "Multiplicative",
    "NegativeBinomial",
    "Poisson",
    "QuasiPoisson",
    "family_of_classes",
]

GENERALIZED: dict[str, type[GeneralizedFamily]] = {
    kind().name: kind
    for kind in (Poisson, QuasiPoisson, NegativeBinomial, Gamma, Tweedie, Binomial)
}
"""By the names that `family=` and model files use."""
