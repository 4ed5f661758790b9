"""Score tests on the residuals, which say which pairs and which labels are worth a trial."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from operator import add

import numpy as np

from leastwise.additive.fitting import Fit
from leastwise.additive.layout import as_blocks, pair_profiles
from leastwise.additive.passes import Chunk, Point, Sides, shared_out
from leastwise.core.threads import parallel_map
from leastwise.core.types import Matrix, Vector
from leastwise.solvers.shrinkage.variances import (
    N_PROFILES,
    Evidence,
    log_bayes_factors,
)

_ENOUGH_ROWS = 1600  # of a chunk. Only a very long table has larger chunks


@dataclass(frozen=True)
class Scores:
    """Each candidate coefficient's gradient and information, on a first axis, for each score."""

    of_pairs: Matrix
    """For every two features of the sides."""
    of_labels: dict[int, Matrix]

    def __add__(self, other: "Scores") -> "Scores":
        labels = {a: each + other.of_labels[a] for a, each in self.of_labels.items()}
        return Scores(self.of_pairs + other.of_pairs, labels)


def scores(point: Point, sides: Sides, labels: list[int], chunks: Sequence[Chunk]) -> Scores:
    m = point.family.n_scores

    def of_run(run: Iterator[Chunk]) -> Scores:
        of_pairs = np.zeros((2, m, sides.size, sides.size))
        of_labels = {a: np.zeros((2, m, len(point.layout.axes[a].nodes) + 1)) for a in labels}
        for chunk in run:
            sums = np.array(point.derivatives(chunk)[1:])
            features = sides(chunk).astype(np.float32)
            stride = 1 + len(features) // _ENOUGH_ROWS
            for power, k in np.ndindex(2, m):
                size = np.abs(sums[power, k]).max() or 1.0
                weights = (sums[power, k] / size).astype(np.float32)
                values = features
                if power:  # the information needs only to be about right
                    values = features[::stride] ** 2
                    weights = weights[::stride] * stride
                of_pairs[power, k] += np.float64(size) * (values.T * weights @ values)
                for a, totals in of_labels.items():
                    totals[power, k] += np.bincount(chunk.nodes[a], sums[power, k], totals.shape[2])
        return Scores(of_pairs, of_labels)

    found: Scores = reduce(add, parallel_map(of_run, shared_out(chunks, 2)))
    return found


def log_evidence(fit: Fit, sides: Sides, found: Scores) -> dict[tuple[int, ...], float]:
    """Give the log Bayes factor of each pair of the sides, and of each axis of labels."""
    axes = fit.layout.axes
    m = fit.family.n_scores
    sums: dict[tuple[int, ...], Matrix] = {}
    profiles = []
    for a, b in combinations(sides.places, 2):
        sums[a, b] = found.of_pairs[:, :, sides.places[a], sides.places[b]].reshape(2, m, -1)
        profiles.append(pair_profiles(axes[a], axes[b]))
    for a, totals in found.of_labels.items():
        sums[a,] = totals[:, :, :-1]
        profiles.append(np.ones((N_PROFILES, len(axes[a].nodes))))
    if not sums:
        return {}
    gradients, information = np.concatenate(list(sums.values()), axis=2)
    squares: Vector = gradients**2 / (fit.dispersion * information + 1e-300)
    evidence = Evidence(information, squares, fit.free_share)
    logs = log_bayes_factors(as_blocks(profiles, [""] * len(sums)), evidence, fit.grid(4.0))
    return dict(zip(sums, logs.tolist(), strict=True))
