"""The distributions of a target, each with its loss."""

from leastwise.core.families.base import Family
from leastwise.core.families.gaussian import Gaussian
from leastwise.core.families.multinomial import Multinomial

__all__ = ["FAMILIES", "Family", "Gaussian", "Multinomial"]

FAMILIES: dict[str, Family] = {
    "gaussian": Gaussian(),
    "binomial": Multinomial(),
    "multinomial": Multinomial(),
}
"""By the names that `penalized_path` and model files use. Classes are attached from the data."""
