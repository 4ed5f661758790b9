"""What `LinearRegression` and `GLM` can tell of absorbed effects."""

from typing import Any

import pandas as pd

from leastwise.core.errors import InputError
from leastwise.core.types import Table
from leastwise.estimators.unpenalized.inferential import Inferential, row_index
from leastwise.inputs.targets import known_target


class Absorbing(Inferential):
    def fixed_effects(self) -> pd.DataFrame:
        """Give the effect of each level of each absorbed factor.

        The first factor carries the constant, and each of the others has a mean of 0 over the rows.
        A singleton's effect fits its row exactly, and that of a level with no events is minus
        infinity. Levels that no chain of rows connects cannot be compared.

        Returns
        -------
        pandas.DataFrame
            The `estimate` of each level, indexed by `effect` and `level`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:wine")
        >>> model = lw.fit("alcohol ~ color_intensity | cultivar", data)
        >>> model.fixed_effects().loc["cultivar", "estimate"].round(1).to_dict()
        {'class_0': 13.1, 'class_1': 11.9, 'class_2': 12.4}
        """
        if self._result.absorption is None:
            raise InputError('The model absorbs no effect. Fit a formula such as "y ~ x | firm".')
        tables = {
            each.groups.name: pd.DataFrame({"estimate": each.effects[:, 0]}, each.groups.labels)
            for each in self._result.groups
        }
        return pd.concat(tables, names=["effect", "level"])

    def _refuse_intervals(self) -> None:
        if self._result.absorption is not None:
            raise InputError(
                "Absorbed effects have no standard errors, so the predictions have no intervals. "
                "For those, write the factor as a term, C(g), or as a random term, (1 | g)."
            )

    def _residuals_alone(self, X: Table, y: Any, offset: Any) -> pd.DataFrame:
        """Give the diagnostics of a model whose rows' leverage is not known."""
        result = self._result
        fitted = result.family.inverse_link(self._scores(X, None, offset))
        target = known_target(result.family, result.roles.target(X, y), len(fitted))
        return pd.DataFrame({"fitted": fitted, "residual": target - fitted}, row_index(X))
