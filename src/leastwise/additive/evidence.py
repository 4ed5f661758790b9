"""How sure an additive fit is: the covariance, and each term's size, freedom and test.

The fit's own prior was chosen from the rows, and may have shrunk a real curve to a line. So tests
and bands come from a more generous prior, under which every number in use can bend, and the
blocks that were dropped are back.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_triangular
from scipy.special import chdtrc, fdtrc

from leastwise.additive.assembly import Assembled, Assembly
from leastwise.additive.fitting import Fit
from leastwise.additive.layout import pair_profiles
from leastwise.additive.spread import gradient_covariance
from leastwise.core.types import Indices, Matrix, Vector
from leastwise.results.sections import Posteriors, Shape
from leastwise.solvers.shrinkage.equations import IN_FULL

_GENEROUS = 6.0
"""The variance that is added to each block in use, in units of a mean's. The rows would only just
show a block of that size."""
_DIGITS = 6  # of the correlations, which are most of a model file
_LENGTHS = 2, 4, 8, 16  # the numbers of smoothest features that are tested, beside one and all


class Evidence:
    def __init__(self, fit: Fit, assembly: Assembly, terms: Sequence[Assembled]) -> None:
        self._fit = fit
        self._terms = terms
        self._bendable = list(map(assembly.bendable, terms))
        layout = fit.layout
        variances = np.maximum(fit.variances, fit.undropped_variances)
        added = _GENEROUS * layout.blocks.profiles[1] / fit.information
        for at in (term.features for term in self._bendable):
            if at.start < layout.core_size:
                variances[:, at] += added[at]
        self._equations = fit.equations_under(variances)
        self._unconstrained = fit.coef + fit.step_under(fit.equations, IN_FULL)
        self._coef = fit.coef + fit.step_under(self._equations, IN_FULL)

    def shapes(self) -> list[Shape]:
        """Describe each term in use, the strongest first."""
        pairs = zip(self._terms, self._bendable, strict=True)
        found = [self._shape(term, bendable) for term, bendable in pairs if term.blocks]
        return sorted(found, key=lambda shape: -shape.variance)

    def _shape(self, term: Assembled, bendable: Assembled) -> Shape:
        fit = self._fit
        at = term.features
        coef = fit.coef[:, at]
        coef = coef - coef.mean(axis=0) * (len(coef) > 1)
        if at.start >= fit.layout.core_size:
            masses = fit.layout.axes[term.blocks[0].axes[0]].masses
            variance = np.sum((coef - (coef @ masses)[:, None]) ** 2 @ masses)
            df, p_value = self._test_of_levels(at)
        else:
            variance = self._variance(at, coef)
            df = self._df(at)
            p_value = self._test_of_features(bendable)
        n_tried = max(fit.n_tested_pairs, 1) if term.kind == "pair" else 1
        p_value = min(p_value * n_tried, 1.0)
        return Shape(term.term.name, term.kind, term.inputs, float(variance), df, p_value)

    def _variance(self, at: slice, coef: Matrix) -> float:
        """Give the variance over the rows of what some features add, summed over the scores."""
        products = self._fit.plain_products
        one = self._fit.layout.intercept
        means = coef @ products[one, at] / products[one, one]
        squares = np.sum(coef @ products[at, at] * coef) / products[one, one]
        return max(float(squares - means @ means), 0.0)

    def _df(self, at: slice) -> float:
        total = 0.0
        for equations in self._fit.equations:
            shares = 1 - equations.covariance.diagonal() * equations.penalties[equations.free]
            total += shares[equations.among_free(at)].sum()
        return float(self._fit.free_share * total)

    def _tails(self, squares: Vector, counts: Vector) -> Vector:
        fit = self._fit
        df = np.maximum(counts * fit.free_share, 1e-3)
        if np.isinf(fit.residual_df):
            return np.asarray(chdtrc(df, squares / fit.dispersion))
        return np.asarray(fdtrc(df, fit.residual_df, squares / fit.dispersion / df))

    def _test_of_levels(self, at: slice) -> tuple[float, float]:
        """Give a large factor's degrees of freedom, and test it by each level's own rows."""
        fit = self._fit
        weights = np.array([each.diagonal[at] for each in fit.products])
        penalties = np.array([each.penalties[at] for each in fit.equations])
        seen = (weights > 0) & (penalties > 0)
        totals = (weights + penalties)[seen]
        squares = np.sum((fit.coef[:, at][seen] * totals) ** 2 / weights[seen])
        df = fit.free_share * np.sum(weights[seen] / totals)
        return float(df), float(self._tails(squares, seen.sum()))

    def _test_of_features(self, term: Assembled) -> float:
        """Test what the rows say of a term, with no prior on it and the others integrated out.

        A smooth departure shows best in a few features, and a rough one in many. So runs of
        several lengths are tested, and the least p-value pays for the choice.
        """
        order = np.arange(term.features.start, term.features.stop)
        if term.kind == "pair":
            profiles = pair_profiles(*(self._fit.layout.axes[a] for a in term.blocks[0].axes))
            order = order[np.argsort(-profiles[1], kind="stable")]
        squares = np.zeros(len(order))
        counts = np.zeros(len(order))
        for equations, coef in zip(self._equations, self._coef, strict=True):
            is_free = equations.is_free[order]
            if not len(free := order[is_free]):
                continue
            places = equations.free.searchsorted(free)
            precision = np.linalg.inv(equations.covariance[np.ix_(places, places)])
            information = precision - np.diag(equations.penalties[free])
            root = _lower_root(information, 1e-9 * precision.diagonal().max())
            squares[is_free] += solve_triangular(root, precision @ coef[free], lower=True) ** 2
            counts[is_free] += 1
        tails = self._tails(squares.cumsum(), counts.cumsum())
        if len(order) == 1 or term.blocks[0].kind in ("levels", "written"):
            return float(tails[-1])
        # Half of the chance of a false alarm goes to the first feature, and half to the runs.
        ends: Indices = np.minimum([*_LENGTHS, len(order)], len(order)) - 1
        return float(min(2 * tails[0], 2 * len(ends) * tails[ends].min()))

    def posteriors(self, factor: float, deviation: float) -> Posteriors:
        """Give the covariance about the fit's coefficients, once those are times `factor`.

        `deviation` is about that of the scores.
        """
        fit = self._fit
        loading = self._loading()
        errors = np.zeros(fit.coef.shape)
        covariances = []
        noise = gradient_covariance(fit, deviation)
        shifts = (self._coef - self._unconstrained) / np.sqrt(fit.dispersion)
        for equations, shift, of_score in zip(self._equations, shifts, errors, strict=True):
            free = equations.free
            covariance = equations.covariance
            if noise is not None:  # the sandwich
                middle = noise[np.ix_(free, free)] + np.diag(equations.penalties[free])
                covariance = covariance @ middle @ covariance
            covariances.append(covariance + np.outer(shift[free], shift[free]))
            of_score[free] = np.sqrt(covariances[-1].diagonal())
            for k, variances in equations.level_variances.items():
                of_score[equations.products.factors[k]] = np.sqrt(variances)
        kept = np.intersect1d(loading.indices, np.flatnonzero(errors.any(axis=0)))
        core = kept[kept < fit.layout.core_size]
        roots = np.zeros((len(errors), len(core), len(core)))
        for k, equations in enumerate(self._equations):
            free, among_core, among_free = np.intersect1d(core, equations.free, return_indices=True)
            scales = np.outer(errors[k, free], errors[k, free])
            correlations = covariances[k][np.ix_(among_free, among_free)] / scales
            roots[k][np.ix_(among_core, among_core)] = _lower_root(correlations, 0.0)
        loading = loading[:, kept]
        knots = {
            t: each.knots
            for t, (term, each) in enumerate(zip(self._terms, self._bendable, strict=True))
            if each.kind != term.kind
        }
        errors = errors[:, kept] * factor * np.sqrt(fit.dispersion)
        triangles = roots[:, *np.tril_indices(len(core))].round(_DIGITS)
        return Posteriors(
            knots, loading.data, loading.indices, loading.indptr, errors, triangles, fit.residual_df
        )

    def _loading(self) -> sp.csr_array:
        """Give the matrix that turns features into the intercept and the terms' coefficients."""
        layout = self._fit.layout
        entries = [(np.zeros(1, np.intp), np.array([layout.intercept]), np.ones(1))]
        start = 0
        for term in self._bendable:
            if term.blocks:
                loading = sp.coo_array(term.loading)
                rows = np.where(loading.row, start + loading.row, 0)
                entries.append((rows, term.features.start + loading.col, loading.data))
            start += len(term.term.columns)
        rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
        return sp.csr_array((values, (rows, columns)), (1 + start, layout.size))


def _lower_root(matrix: Matrix, floor: float) -> Matrix:
    """Give the Cholesky factor of a matrix, once no eigenvalue is under `floor`."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(np.linalg.qr((vectors * np.sqrt(np.maximum(values, floor))).T, "r")).T
