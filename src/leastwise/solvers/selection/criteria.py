"""Criteria that trade fit against size. Lower is always better."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaln

from leastwise.core.types import Array


def gaussian_log_likelihood(rss: Any, n: float) -> Array:
    """Give the log-likelihood of normal errors at its maximum over their variance."""
    log_likelihood: Array = -n / 2 * (np.log(rss * (2 * np.pi / n)) + 1)
    return log_likelihood


@dataclass(frozen=True)
class Criterion:
    """A function of a model's loss (RSS or deviance), its rank and its number of terms.

    The rank leaves out the `n_intercepts`. For "adj_r2" the value is minus the adjusted R².
    """

    name: str
    n: float
    n_terms: int
    n_intercepts: int
    gaussian: bool = True
    variance: float = np.nan
    """The full model's estimate of sigma² for "cp", or the target's variance for "adj_r2"."""

    def _charge(self, rank: Any, size: Any) -> Any:
        count = rank + self.n_intercepts + self.gaussian
        charge = count * (2.0 if self.name == "aic" else np.log(self.n))
        if self.name != "ebic":
            return charge
        size = np.minimum(size, self.n_terms / 2)  # else the fullest models would be cheap
        ways = gammaln(self.n_terms + 1) - gammaln(size + 1) - gammaln(self.n_terms - size + 1)
        return charge + 2 * ways

    def __call__(self, loss: Any, rank: Any, size: Any) -> Any:
        spare = self.n - rank - self.n_intercepts
        if self.name == "cp":
            return loss / self.variance + self.n - 2 * spare
        if self.name == "adj_r2":
            return np.where(spare > 0, loss / np.maximum(spare, 1e-9) / self.variance - 1, np.inf)
        fit = -2 * gaussian_log_likelihood(loss, self.n) if self.gaussian else loss
        return fit + self._charge(rank, size)

    def rss_to_reach(self, value: float, rank: Any, size: Any) -> Any:
        """Give the RSS at which a model of this rank and size has this value."""
        spare = self.n - rank - self.n_intercepts
        if self.name == "cp":
            return (value - self.n + 2 * spare) * self.variance
        if self.name == "adj_r2":
            return (value + 1) * self.variance * np.maximum(spare, 1e-9)
        return self.n / (2 * np.pi) * np.exp((value - self._charge(rank, size)) / self.n - 1)

    @property
    def rounding(self) -> float:
        """Values that differ by less than this are tied."""
        return 1e-11 * (1.0 if self.name == "adj_r2" else self.n)

    def first_best(self, values: Array) -> int:
        """Give the first position whose value is the least, to within rounding."""
        return int((values <= np.fmin.reduce(values) + self.rounding).argmax())
