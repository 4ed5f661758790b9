"""Each block's variance, from its marginal likelihood and from the other blocks of its kind.

A coefficient's prior variance is its block's scale times a profile, which says how fast the
features of a curve fade as they get rougher. A block has a few profiles to choose from. With the
other blocks integrated out, the marginal likelihood of a scale and a profile is

    Σ (z² a / (1 + a) - log(1 + a)) / 2,

over the block's coefficients, where z is a coefficient's score statistic, and a is its prior
variance times its information. The maximum of this overfits, and so it is averaged over a grid of
scales that includes 0. The prior on that grid is mostly what the other blocks of the same kind
have shown. So many weak columns are shrunk as by ridge, and a few strong ones as by a search.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from leastwise.core.jit import kernel
from leastwise.core.types import Array, Indices, Mask, Matrix, Vector

N_PROFILES = 3
_LEAST, _MOST = 1 / 16, 1e11
"""The ends of the grid, in units of a mean's variance. Below, a block is as good as absent, and
above, the equations would lose their digits."""
_SPREAD = 2.0  # the blocks of one kind are expected to differ by about so many doublings
_SWEEPS = 8  # in which the blocks of a kind learn from one another


@dataclass(frozen=True)
class Blocks:
    """Block b has the coefficients from `starts[b]` to the next."""

    starts: Indices
    profiles: Matrix
    """A row for each profile. The first is the smoothest."""
    n_profiles: Indices
    """How many of them differ, for each block."""
    kinds: Array

    @cached_property
    def members(self) -> tuple[list[str], Matrix]:
        """The different kinds, and a column for each that marks its blocks."""
        kinds = np.unique(self.kinds)
        return kinds.tolist(), 1.0 * (self.kinds[:, None] == kinds)


class Evidence(NamedTuple):
    """What the rows say of each coefficient (column) of each score (row)."""

    information: Matrix
    squares: Matrix
    """The squared score statistics."""
    free_share: float = 1.0
    """The share of the scores that are free. Those of several classes have one to spare."""


class Grid(NamedTuple):
    scales: Vector
    prior: Vector
    """The probability of each scale, for a block that is not 0."""

    @classmethod
    def of(cls, information: float, typical: float, ratio: float = 2.0) -> "Grid":
        """Span all that rows of so much `information` can show, with a long tail past `typical`."""
        top = np.clip(1e6 * typical * information, 1e3, _MOST)
        scales = _LEAST * ratio ** np.arange(np.log(top / _LEAST) / np.log(ratio)) / information
        prior = (scales * information > 0.9) / (1 + scales / typical)
        return cls(scales, prior / prior.sum())


class Shrinkage(NamedTuple):
    ratios: Matrix
    """Each coefficient's prior variance times its information."""
    df: float
    """How far the fit follows the noise, which includes the choice of the variances."""


def log_likelihoods(blocks: Blocks, evidence: Evidence, grid: Grid) -> Array:
    """Give those of each block, profile and scale, less that of a scale of 0."""
    out = np.empty((len(blocks.kinds), N_PROFILES, len(grid.scales)))
    _log_likelihoods(*evidence, blocks.profiles, blocks.n_profiles, blocks.starts, grid.scales, out)
    return out


def log_bayes_factors(blocks: Blocks, evidence: Evidence, grid: Grid) -> Vector:
    """Give the evidence that each block is not 0, taken alone."""
    logs = log_likelihoods(blocks, evidence, grid)
    return np.asarray(logsumexp(logs, axis=(1, 2), b=grid.prior / N_PROFILES))


def shrinkage(
    blocks: Blocks, evidence: Evidence, grid: Grid, is_open: Mask, n_absent: dict[str, int]
) -> Shrinkage:
    """Give the normal priors that shrink each coefficient as its whole posterior would.

    A block that is not `is_open` is 0. So are the `n_absent` of each kind that were screened out.
    """
    logs = log_likelihoods(blocks, evidence, grid)
    tops = logs.max(axis=1)
    by_profile = np.exp(logs - tops[:, None])
    totals = by_profile.sum(axis=1)
    by_profile /= totals[:, None]
    by_scale = np.zeros((len(logs), 1 + len(grid.scales)))
    by_scale[:, 1:] = tops + np.log(totals / N_PROFILES)
    by_scale[~is_open, 1:] = -np.inf
    kinds, members = blocks.members
    absent = np.array([n_absent.get(kind, 0) for kind in kinds])
    posterior = _pooled(by_scale, grid, members, absent)
    weights = by_profile * posterior[:, None, 1:]
    moments = np.zeros((3, *evidence.information.shape))
    _moments(evidence.information, blocks.profiles, blocks.starts, grid.scales, weights, moments)
    kept, kept_squared, lost = moments
    lost += np.repeat(
        1 - weights.sum(axis=(1, 2), where=weights > _NEGLIGIBLE), np.diff(blocks.starts)
    )
    df = evidence.free_share * kept.sum() + np.sum(evidence.squares * (kept_squared - kept**2))
    return Shrinkage(kept / np.maximum(lost, 1 / _MOST), float(df))


@cache
def _blur(count: int, doublings: float) -> Matrix:
    """Give how a vote for 0 or for a scale (row) is spread over them all."""
    steps = doublings * np.arange(count)
    blur = np.eye(1 + count)
    blur[1:, 1:] = softmax(-(((steps - steps[:, None]) / _SPREAD) ** 2) / 2, axis=1)
    return blur


def _pooled(logs: Matrix, grid: Grid, members: Matrix, n_absent: Vector) -> Matrix:
    """Give each block's posterior over 0 and the scales. Its prior is those of its kind.

    One imaginary block, which is as likely to be 0 as not, joins each kind.
    """
    blur = _blur(len(grid.scales), round(float(np.log2(grid.scales[1] / grid.scales[0])), 6))
    base = np.tile(np.append(1.0, grid.prior) / 2, (len(logs), 1))
    base[:, 0] += members @ n_absent
    likelihoods = np.exp(logs - logs.max(axis=1, keepdims=True)) + 1e-200 * np.isfinite(logs)
    votes = np.zeros(logs.shape)
    for _ in range(_SWEEPS):
        posterior = likelihoods * (base + np.maximum(members @ (members.T @ votes) - votes, 0.0))
        posterior /= posterior.sum(axis=1, keepdims=True)
        votes = posterior @ blur
    return np.asarray(posterior)


_NEGLIGIBLE = 1e-9


@kernel
def _log_likelihoods(
    information: Matrix, squares: Matrix, free_share: float, profiles: Matrix,
    n_profiles: Indices, starts: Indices, scales: Vector, out: Array,
) -> None:  # fmt: skip
    for b in range(len(out)):
        for j in range(N_PROFILES):
            for g in range(len(scales)):
                if j >= n_profiles[b]:
                    out[b, j, g] = out[b, 0, g]
                    continue
                # The logarithm is taken of a running product, and so only now and then.
                fit = 0.0
                logs = 0.0
                product = 1.0
                for k in range(len(information)):
                    for i in range(starts[b], starts[b + 1]):
                        ratio = scales[g] * profiles[j, i] * information[k, i]
                        fit += squares[k, i] * ratio / (1.0 + ratio)
                        product *= 1.0 + ratio
                        if product > 1e200:
                            logs += np.log(product)
                            product = 1.0
                out[b, j, g] = (fit - free_share * (logs + np.log(product))) / 2


@kernel
def _moments(
    information: Matrix, profiles: Matrix, starts: Indices, scales: Vector, weights: Array,
    out: Array,
) -> None:  # fmt: skip
    """Add up the share of each coefficient that is kept, its square, and the share that is lost."""
    for b in range(len(weights)):
        for j in range(N_PROFILES):
            for g in range(len(scales)):
                weight = weights[b, j, g]
                for k in range(len(information) if weight > _NEGLIGIBLE else 0):
                    for i in range(starts[b], starts[b + 1]):
                        ratio = scales[g] * profiles[j, i] * information[k, i]
                        lost = 1.0 / (1.0 + ratio)
                        out[0, k, i] += weight * ratio * lost
                        out[1, k, i] += weight * (ratio * lost) ** 2
                        out[2, k, i] += weight * lost
