"""Fit an additive model: Newton steps on the rows, and updates of the variances between them.

Each step replaces the loss by a quadratic, on which the variances are updated without the rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from leastwise.additive.layout import Block, Layout
from leastwise.additive.passes import Passes, Point, Slopes, cross_products, slopes
from leastwise.additive.survey import Survey
from leastwise.core.families import Family, Gaussian
from leastwise.core.limits import check_matrix_size, check_memory
from leastwise.core.threads import checkpoint, parallel_map
from leastwise.core.types import Matrix, Vector
from leastwise.solvers.shrinkage.equations import CrossProducts, Equations
from leastwise.solvers.shrinkage.variances import Evidence, Grid, shrinkage

_FIRST_UPDATES = 6  # of the variances: more change no prediction that matters
_UPDATES_A_STEP = 2  # where the loss is not quadratic
_DAMPING = 0.6  # correlated blocks would overshoot together, so each goes this share of the way
_LEAST_LEFT = 0.1  # of Pearson's statistic: rough cross-products can promise to remove it all
_ROUGHLY = 1e-4  # the error in a step, where it is found by iteration: the next step mends it
_SLIGHT = 0.01  # a feature that could keep no larger a share of its estimate is left at 0


@dataclass(frozen=True)
class Settings:
    n: float
    """The number of observations."""
    n_rows: int
    are_repeats: bool
    """Whether a weight counts repeats of its row."""
    most_pairs: int
    written: set[tuple[int, ...]]
    """The pairs of terms that the formula has already."""
    signs: dict[int, int]
    """The direction of each monotone term."""
    tol: float
    max_iter: int


def solve(equations: list[Equations], right: Matrix, tol: float = _ROUGHLY) -> Matrix:
    return np.array([each.solve(row, tol) for each, row in zip(equations, right, strict=True)])


class Fit:
    """Variances are in units of the dispersion, so that a coefficient's penalty is 1 / variance."""

    def __init__(
        self, passes: Passes, survey: Survey, family: Family, intercepts: Vector,
        settings: Settings,
    ) -> None:  # fmt: skip
        self.passes = passes
        self.family = family
        self.settings = settings
        large = (a for a, axis in enumerate(survey.axes) if not axis.blocks)
        self.layout = Layout(survey, (), tuple(a for a in large if survey.axes[a].kind != "labels"))
        self.coef = np.zeros((len(intercepts), self.layout.size))
        self.coef[:, self.layout.intercept] = intercepts
        self.n_iter = 0
        self._has_moved = False
        """Whether the cross-products are those of another point, and so only roughly right."""
        self.n_tested_pairs = 0
        self.dropped: set[Block] = set()
        self._df = 1.0
        self.n_absent = {"line": survey.n_screened_out}
        self.slopes = self.null = self.slopes_at(self.coef)
        self._typical = 1.0
        """About the variance of the scores, if the terms explain much."""
        if family.is_quadratic:
            self._typical = self.null.pearson / self.null.curvature or 1.0
        self.dispersion = self._dispersion(0.0)
        self.variances = self._first_variances()
        self.undropped_variances = self.variances
        """Those from before the blocks that add nothing were dropped."""
        self._unexplained = np.ones(self.coef.shape)
        """Each coefficient's information when it was last free, as a share of its own weight."""
        self.products: list[CrossProducts] = []
        self.equations: list[Equations] = []
        self.residual = np.inf

    @property
    def free_share(self) -> float:
        m = len(self.coef)
        return (m - 1) / m if m > 1 else 1.0

    @property
    def information(self) -> float:
        """What all the rows say of a score's mean, for a dispersion of 1."""
        return self.slopes.curvature / len(self.coef)

    @property
    def point(self) -> Point:
        return Point(self.layout, self.family, self.coef)

    @property
    def _spare_df(self) -> float:
        return max(self.settings.n - self._df, self.settings.n / 10)

    @property
    def family_sets_variance(self) -> bool:
        return self.family.classes is not None or self.family.fixes_variance

    @property
    def residual_df(self) -> float:
        """Those of the dispersion, if it is estimated, and of any groups' variance."""
        df = np.inf if self.family_sets_variance else self._spare_df
        groups = (len(axis.nodes) for axis in self.layout.axes if axis.kind == "groups")
        return float(min([df, *(max(count - 1, 1) for count in groups)]))

    @cached_property
    def plain_products(self) -> Matrix:
        """The cross-products of the finished core, under the rows' own weights."""
        if self.family.is_quadratic:
            return self.products[0].core
        layout = replace(self.layout, large=())
        point = Point(layout, Gaussian(), np.zeros((1, layout.size)))
        return np.asarray(self.passes.total(partial(cross_products, point, 0)).core)

    def start(self) -> "Fit":
        """Fit the lines, the curves and the levels."""
        if not self.family.is_quadratic:  # the first quadratic is too far off to judge variances by
            self._refresh()
            self._take(self._newton_step())
        self.alternate(_FIRST_UPDATES)
        return self

    def slopes_at(self, coef: Matrix) -> Slopes:
        point = Point(self.layout, self.family, coef)
        found: Slopes = self.passes.total(partial(slopes, point))
        return found

    def _dispersion(self, fall: float) -> float:
        """Give the variance of a gradient over its curvature, after Pearson's statistic falls.

        This ratio is right for precision weights and for sampling weights alike.
        """
        found = self.slopes
        are_repeats = self.settings.are_repeats
        by_design = 1.0 if are_repeats else found.weighted_curvature / found.curvature
        if self.family.classes is not None:
            return by_design
        least = _LEAST_LEFT if self._has_moved else 1e-12
        left = max(1 - fall / (found.pearson or 1.0), least) * self.settings.n / self._spare_df
        estimate = float(found.squares[1 - are_repeats] / found.curvature * left)
        if self.family.fixes_variance:
            return max(estimate, min(by_design, 1.0))
        return max(estimate, 1e-16 * self.null.squares[1 - are_repeats] / found.curvature, 1e-200)

    def grid(self, ratio: float = 2.0) -> Grid:
        """Give the scales to try. One block seldom has over a quarter of the typical variance."""
        return Grid.of(self.information, self._typical / 4 / self.dispersion, ratio)

    def _first_variances(self) -> Matrix:
        """Share out the typical variance: most among the lines and levels, and some to the rest."""
        blocks = self.layout.blocks
        is_main = np.isin(blocks.kinds, ("line", "levels", "written", "labels"))
        scales = (
            np.where(is_main, 1.0, 0.1) * self._typical / self.dispersion / max(is_main.sum(), 1)
        )
        variances = blocks.profiles[1] * scales.repeat(np.diff(blocks.starts))
        variances[self.layout.intercept] = np.inf
        return np.tile(variances, (len(self.coef), 1))

    def _refresh(self) -> None:
        self.products = []  # the old ones are let go first, since they may be large
        self.equations = []
        layout = self.layout
        check_matrix_size(layout.core_size, "An additive model of so many factors")
        check_memory(
            layout.core_size * (layout.size - layout.core_size) * len(self.coef) / 2,
            "An additive model of so many levels",
            "Use fewer columns, or merge rare levels.",
        )
        point = self.point
        tasks = [partial(cross_products, point, k) for k in range(len(self.coef))]
        self.products = list(map(self.passes.total, tasks))
        self._has_moved = False

    def equations_under(self, variances: Matrix) -> list[Equations]:
        weights = np.array([each.diagonal for each in self.products])
        with np.errstate(invalid="ignore"):
            is_slight = variances * weights < _SLIGHT
        for at in self.products[0].factors:
            is_slight[:, at] = is_slight[:, at].all()
        variances = np.where(is_slight, 0.0, variances)
        return parallel_map(
            lambda k: Equations(self.products[k], variances[k]), range(len(variances))
        )

    def factorise(self) -> None:
        self.equations = []
        self.equations = self.equations_under(self.variances)

    def _times(self, coef: Matrix) -> Matrix:
        return np.array([each.times(row) for each, row in zip(self.products, coef, strict=True)])

    def _newton_step(self) -> Matrix:
        """Give the step to the minimum of the quadratic, under the present variances."""
        self.factorise()
        return self.step_under(self.equations)

    def step_under(self, equations: list[Equations], tol: float = _ROUGHLY) -> Matrix:
        is_free = np.array([each.is_free for each in equations])
        penalties = np.array([each.penalties for each in equations])
        released = self.coef * ~is_free
        right = self.slopes.gradient - penalties * self.coef + self._times(released)
        return solve(equations, right, tol) - released

    def alternate(self, n_updates: int, needs_products: bool = True) -> None:
        a_step = n_updates if self.family.is_quadratic else _UPDATES_A_STEP
        for done in range(0, n_updates, a_step):
            if needs_products:
                self._refresh()
            for _ in range(min(a_step, n_updates - done)):
                checkpoint()
                self._update_variances(self._newton_step())
            self._take(self._newton_step())

    def _update_variances(self, step: Matrix) -> None:
        layout = self.layout
        gradient = self.slopes.gradient - self._times(step)
        self.dispersion = self._dispersion(float(np.sum(step * (self.slopes.gradient + gradient))))
        weights = np.array([each.diagonal for each in self.products]) + 1e-200
        is_free = np.array([each.is_free for each in self.equations])
        measured = np.array([each.information() for each in self.equations]) / weights
        self._unexplained = np.where(is_free, measured, self._unexplained)
        information = self._unexplained * weights + 1e-200
        scores = gradient + information * (self.coef + step)
        squares = scores**2 / (information * self.dispersion)
        squares[:, layout.intercept] = 0.0
        is_open = np.array([block not in self.dropped for block in layout.places])
        evidence = Evidence(information, squares, self.free_share)
        found = shrinkage(layout.blocks, evidence, self.grid(), is_open, self.n_absent)
        self._df = 1 + found.df
        self.variances[:, layout.intercept] = 0.0
        before = np.log1p(self.variances * information)
        after = before + _DAMPING * (np.log1p(found.ratios) - before)
        self.variances = np.expm1(after) / information
        self.variances *= is_open.repeat(np.diff(layout.blocks.starts))
        self.variances[:, layout.intercept] = np.inf

    def _take(self, step: Matrix) -> None:
        """Move along a step, for as far as the loss is not much more curved than its quadratic."""
        slope = np.sum(self.slopes.gradient * step)
        curvature = np.sum(step * self._times(step))
        self.n_iter += 1
        for length in 0.5 ** np.arange(30):
            found = self.slopes_at(self.coef + length * step)
            bound = self.slopes.loss - length * slope + 0.9 * length * curvature
            if found.loss <= bound + self.rounding():
                break
        self.coef = self.coef + length * step
        self._has_moved = not self.family.is_quadratic
        self.slopes = found

    def rounding(self) -> float:
        return 1e-12 * (abs(self.null.loss) + abs(self.slopes.loss))

    def sizes(self) -> dict[Block, float]:
        """Give about the deviance that each block explains, in units of the dispersion."""
        layout = self.layout
        weights = np.array([each.diagonal for each in self.products])
        squares = np.sum(weights * self.coef**2, axis=0) / self.dispersion
        totals = np.add.reduceat(squares, layout.blocks.starts[:-1])
        return dict(zip(layout.places, totals.tolist(), strict=True))

    def move_to(self, layout: Layout) -> None:
        before, self.layout = self.layout, layout
        self.coef = layout.carried(before, self.coef, 0.0)
        # A new block starts with about the variance that would get it noticed.
        first = 10 * layout.blocks.profiles[1] / self.information
        self.variances = layout.carried(before, self.variances, first)
        self._unexplained = layout.carried(before, self._unexplained, 1.0)
        self.slopes = self.slopes_at(self.coef)

    def close(self, block: Block) -> None:
        self.dropped.add(block)
        self.variances[:, self.layout.places[block]] = 0.0
