"""What weights mean when they must stand for a number of observations."""

from dataclasses import dataclass

from leastwise.core.errors import InputError, warn
from leastwise.core.source import DataSource


@dataclass(frozen=True)
class SampleSize:
    """The number of observations, and whether it came from weights that are not whole."""

    n: float
    fractional: bool

    @classmethod
    def of(cls, rows: DataSource) -> "SampleSize":
        return cls(rows.total_weight, rows.weight_summary()[0])

    def check(self, rank: int, has_precision: bool = False) -> None:
        """Warn of fractional counts, and refuse those that leave no degrees of freedom."""
        if not self.fractional:
            return
        remedy = "rescale them to sum to the number of rows"
        if has_precision:
            remedy = f'set weight_type="precision" if they are inverse variances, or {remedy}'
        if self.n <= rank:
            raise InputError(
                f"The weights are read as counts, and they sum to {self.n:.4g}: no more than the "
                f"{rank} coefficients to estimate. To go on, {remedy}."
            )
        warn(
            "The weights are not whole numbers, yet they are read as counts, so the sample size is "
            f"their sum, {self.n:.6g}. If that is not meant, {remedy}."
        )


def notice_large_counts(rows: DataSource) -> None:
    """Warn of whole weights so large that they may be populations or precisions, not counts."""
    if rows.total_weight >= 100 * len(rows) and not rows.weight_summary()[0]:
        warn(
            f"The weights are read as counts, so these {len(rows):,} rows stand for "
            f"{rows.total_weight:,.0f} observations, and tests and criteria are as sure as that "
            "many would make them. If each row is one observation, such as a region's mean, set "
            'the weight type of least squares to "precision", or rescale the weights to sum to '
            "the number of rows."
        )
