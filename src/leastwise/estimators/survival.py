"""What every model of the time to an event has: a baseline hazard, curves and a concordance."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError, listing, warn
from leastwise.core.families import Hazards
from leastwise.core.families.risk_sets import RiskSets
from leastwise.core.types import Array, Table, Vector
from leastwise.data.columns import frames
from leastwise.data.columns.arrays import as_column, as_weights
from leastwise.data.columns.replay import read_columns
from leastwise.data.formulas.surv import Surv
from leastwise.estimators.base import LinearModel, Passes
from leastwise.inputs.follow_up import NO_STRATUM, eventless_levels, read_follow_up, stratum_names
from leastwise.inputs.problem import Problem
from leastwise.results.result import FitResult
from leastwise.results.sections import Survival


def survival_of(result: FitResult) -> Survival:
    assert result.survival is not None
    return result.survival


class SurvivalModel(LinearModel):
    """A model in which each row's hazard is a constant multiple of its stratum's baseline."""

    _family = Hazards()
    fit_intercept = True  # the columns are centred, and a factor has a reference level

    @property
    def _passes(self) -> Passes:
        return "memory"

    def _completed(self, result: FitResult, problem: Problem) -> FitResult:
        """Keep the baseline in place of the rows."""
        rows = problem.rows.batch
        family = cast(Hazards, result.family)
        result = replace(result, family=Hazards())
        if problem.only_scored:
            return result
        if result.hyperparameters.alpha and (levels := eventless_levels(problem)):
            warn(f"{levels} Only the penalty keeps such a level's hazard above 0.")
        scores = np.concatenate(rows.map_blocks(lambda X, _: result.scores(X))) + rows.offset
        return replace(result, survival=_survival(family.risk_sets(rows), scores))

    @documented
    def predict(self, X: Table, unknown_levels: str | None = None, *, offset: Any = None) -> Array:
        """Predict each row's hazard, over that of the average training row in its stratum.

        Returns
        -------
        ndarray
            The relative hazard of each row. A larger one means an earlier event.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes").assign(seen=lambda d: d["s6"] > 85)
        >>> model = lw.fit("Surv(progression, seen) ~ bmi", data)
        >>> model.predict(data[:2]).round(2)
        array([0.48, 1.84])
        """
        return self._result.family.inverse_link(self._scores(X, unknown_levels, offset))

    @documented
    def predict_survival(
        self, X: Table, times: Any, *, strata: Any = None, unknown_levels: str | None = None,
        offset: Any = None,
    ) -> pd.DataFrame:  # fmt: skip
        """Predict the chance that each row has had no event by some times.

        Past the end of a stratum's follow-up nothing is known, so the curve stays level there,
        with a warning.

        Parameters
        ----------
        times : float or array-like
            The times, in the units of the target.
        strata : array-like of shape (n_rows,)
            Each row's stratum, if the model has strata. A formula reads them from the frame.

        Returns
        -------
        pandas.DataFrame
            A row for each row of X, and a column for each time.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes").assign(seen=lambda d: d["s6"] > 85)
        >>> model = lw.fit("Surv(progression, seen) ~ bmi", data)
        >>> model.predict_survival(data[:2], [100, 200]).round(2)
        time   100   200
        0     0.91  0.63
        1     0.69  0.17
        """
        survival = survival_of(self._result)
        times = np.ravel(times)
        if times.dtype.kind not in "fiu" or not len(times) or not (times >= 0).all():
            raise InputError("times must be numbers, 0 or more, in the units of the target.")
        hazards = self.predict(X, unknown_levels, offset=offset)
        names = self._strata(X, strata, len(hazards))
        curves: dict[Any, pd.DataFrame] = dict(
            iter(survival.baseline.groupby("stratum", sort=False))
        )
        cumulative = np.full((len(hazards), len(times)), np.nan)
        ends, unknown = [], []
        for name, at in pd.Series(names).groupby(names).indices.items():
            if name in curves:
                curve = curves[name]
                steps = np.append(0.0, curve["cumulative_hazard"])
                cumulative[at] = steps[curve["time"].searchsorted(times, "right")]
                ends.append(curve["time"].iloc[-1])
            else:
                unknown.append(str(name))
        if unknown:
            fault = f"Training had no stratum {listing(unknown)}, so there is no baseline for it."
            if unknown_levels in (None, "error") and not self._result.roles.answers_every_row:
                raise InputError(f"{fault} The strata are {listing(curves)}.")
            warn(f"{fault} Its rows' chances are left empty.")
        if ends and times.max() > min(ends):
            warn(
                f"The follow-up{' of a stratum' * (len(curves) > 1)} ends at {min(ends):g}, so "
                f"nothing is known of the time {times.max():g}. The curve is held level."
            )
        with np.errstate(invalid="ignore"):
            chances = np.exp(-cumulative * np.minimum(hazards, 1e300)[:, None])
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(chances, index, pd.Index(times, name="time"))

    def _strata(self, X: Table, given: Any, n_rows: int) -> Array:
        roles = self._result.roles
        if (survival_of(self._result).baseline["stratum"] == NO_STRATUM).all():
            return np.full(n_rows, NO_STRATUM, object)
        if given is None and isinstance(roles.response, Surv):
            frame = frames.require_frame(X)
            frames.require_columns(frame, roles.response.strata)
            given = roles.response.stratum(read_columns(frame, roles.columns))
        if given is None:
            raise InputError("The model has strata. Pass each row's as strata=.")
        codes, names = stratum_names(as_column(given, "strata", n_rows))
        return np.asarray(np.array([*names, "(missing)"], object)[codes])

    def baseline_hazard(self) -> pd.DataFrame:
        """Give the cumulative hazard and the survival curve of the average training row.

        Returns
        -------
        pandas.DataFrame
            The `cumulative_hazard` and the `survival` at each `time` of an event, and at the end
            of the follow-up. With strata, each `stratum` has its own.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes").assign(seen=lambda d: d["s6"] > 85)
        >>> model = lw.fit("Surv(progression, seen) ~ bmi", data)
        >>> model.baseline_hazard()[:2].round(3)
           time  cumulative_hazard  survival
        0  39.0              0.004     0.996
        1  40.0              0.006     0.994
        """
        table = survival_of(self._result).baseline
        table = table.assign(survival=np.exp(-table["cumulative_hazard"]))
        return table.drop(columns=["stratum"] * bool((table["stratum"] == NO_STRATUM).all()))

    @documented
    def hazard_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """Give the factor on the hazard for one more unit of each column.

        Returns
        -------
        pandas.DataFrame
            The `hazard_ratio` of each coefficient. `Cox` also gives its interval, from `lower` to
            `upper`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes").assign(seen=lambda d: d["s6"] > 85)
        >>> lw.fit("Surv(progression, seen) ~ bmi", data).hazard_ratios().round(2)
                hazard_ratio  lower  upper
        column
        bmi             0.88   0.85   0.91
        """
        with np.errstate(over="ignore"):
            ratios = self.coef_table(level).filter(["estimate", "lower", "upper"]).apply(np.exp)
        return ratios.rename(columns={"estimate": "hazard_ratio"})

    @documented
    def score(self, X: Table, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Give the concordance, which is Harrell's C.

        Parameters
        ----------
        y : array-like or data frame
            The times and the events, as for `fit`. After a formula fit it may be None.

        Returns
        -------
        float
            Of the pairs of an event and a row of its stratum that outlived it, the share in which
            the event has the higher hazard. Chance gives 0.5.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes").assign(seen=lambda d: d["s6"] > 85)
        >>> round(lw.fit("Surv(progression, seen) ~ bmi", data).score(data, None), 2)
        0.66
        """
        scores = self._scores(X, None, offset)
        follow_up = read_follow_up(self._result.roles.follow_up(X, y), len(scores))
        if (weights := as_weights(sample_weight, len(scores))) is not None:
            follow_up = replace(follow_up, weights=weights)
        return RiskSets(follow_up).concordance(scores)


def _survival(sets: RiskSets, scores: Vector) -> Survival:
    follow_up = sets.follow_up
    ends = pd.Series(follow_up.time).groupby(follow_up.stratum).max()
    places = [np.append(sets.strata, ends.index), np.append(sets.times, ends)]
    hazards = pd.Series(np.append(sets.hazards(scores), np.zeros(len(ends)))).groupby(places).sum()
    baseline = {
        "stratum": np.array(follow_up.strata, object)[hazards.index.get_level_values(0)],
        "time": hazards.index.get_level_values(1),
        "cumulative_hazard": hazards.groupby(level=0).cumsum().to_numpy(),
    }
    return Survival(sets.concordance(scores), int(sets.event.sum()), pd.DataFrame(baseline))
