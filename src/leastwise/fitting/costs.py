"""About how long one fit of each method takes, from the size of the data alone.

The unit is a second of one core, and a figure is often off by a factor of two. Nothing here reads
a clock, so the methods that `compare` runs are the same on every machine.
"""

from dataclasses import dataclass, replace

from leastwise.inputs.problem import Problem


@dataclass(frozen=True)
class Size:
    n: int
    p: int
    """Columns: a factor has one for each level but the first."""
    n_terms: int
    widest: int
    """The columns of the widest term."""
    n_scores: int
    is_tall: bool
    is_sparse: bool
    in_memory: bool

    @classmethod
    def of(cls, problem: Problem) -> "Size":
        rows, sizes = problem.rows, problem.terms.sizes
        counts = len(rows), rows.n_columns, len(sizes), int(sizes.max())
        tall = rows.is_tall or 2 * rows.n_columns <= len(rows)
        is_sparse = rows.in_memory and rows.batch.is_sparse
        return cls(*counts, problem.family.n_scores, tall, is_sparse, rows.in_memory)

    @property
    def side(self) -> int:
        return min(self.n, self.p)

    @property
    def entries(self) -> int:
        """Those that each fit reads. Tall rows are summed once for all fits of squared error."""
        return 0 if self.is_tall else self.n * self.p

    @property
    def parameters(self) -> int:
        return self.side * self.n_scores


def least_squares(size: Size) -> float:
    return 3e-3 + 1e-10 * size.side**3 + 8e-8 * size.side * size.p


def ridge(size: Size) -> float:
    if size.is_sparse and size.side > 300:
        return 4e-5 * (size.n + size.p)
    cube = 2e-10 if size.p > size.n else 1.1e-9
    return 1e-3 + cube * size.side**3 + 3e-7 * size.side**2 * size.is_tall + 5e-8 * size.entries


def lasso(size: Size) -> float:
    return 1e-3 + 2.5e-7 * size.side**2 + 1.2e-7 * size.entries


def refitted_lasso(size: Size) -> float:
    return 1.5 * lasso(size)


def group_lasso(size: Size) -> float:
    return 3 * lasso(size) + 1e-9 * size.widest**3


def components(size: Size) -> float:
    return 1.3 * ridge(replace(size, is_sparse=False)) + 3e-5 * size.side


def additive(size: Size) -> float:
    """Only the strongest terms can bend, and the levels of a factor cost next to nothing."""
    bent = min(size.n_terms, 100)
    equations = 0.02 + 2.5e-3 * bent + 5e-4 * min(size.n_terms, 1200)
    return equations + size.n * (5e-6 + 1e-6 * bent) * (1 if size.in_memory else 3)


def search(size: Size) -> float:
    return 0.02 + 8e-9 * size.side**2 * size.p * size.n_terms


def sampling(size: Size) -> float:
    return 0.02 + 1e-8 * size.side**3 * size.n_terms


def forward(size: Size) -> float:
    return 3e-3 + (1e-9 * size.p**3 + 1e-4 * size.p if size.p < size.n else 1.5e-7 * size.entries)


def backward(size: Size) -> float:
    return 3e-3 + (3e-9 * size.p**3 + 2e-4 * size.p) * (size.p < size.n)


def stagewise(size: Size) -> float:
    return 1e-3 + (1e-6 * size.p**2 + 1e-4 * size.p if size.is_tall else 8e-7 * size.entries)


def least_angle(size: Size) -> float:
    return 3e-3 + 1.2e-9 * size.side**2 * size.p


def discriminant(size: Size) -> float:
    return 2e-3 + 2e-10 * size.side**2 * size.p


def logistic(size: Size) -> float:
    separable = size.n < 2 * size.parameters  # then it takes many more steps
    hessians = 2.5e-10 * size.n * size.parameters**2 + 4e-9 * size.parameters**3 * separable
    return 5e-3 + 1.5e-6 * size.n * size.n_scores + hessians


def _passes(size: Size) -> float:
    return 3e-3 + size.n * size.n_scores * (4e-6 + 8e-8 * size.p)


def logistic_ridge(size: Size) -> float:
    return _passes(size) + 1.3e-6 * min(size.parameters, 1000) ** 2  # more are solved by passes


def logistic_lasso(size: Size) -> float:
    in_use = min(size.parameters, 200 + size.n / 2)  # where the path begins to overfit
    return float(_passes(size) + 4e-7 * size.n_scores**0.65 * in_use**2)


def logistic_group_lasso(size: Size) -> float:
    return 1.2 * logistic_lasso(size) + 3e-6 * (size.widest * size.n_scores) ** 2


def logistic_additive(size: Size) -> float:
    return float(1.3 * size.n_scores**0.7 * additive(size))


def logistic_stepwise(size: Size) -> float:
    one_round = size.n_terms * (2e-4 + 3.5e-7 * size.n * size.n_scores)
    widest = size.widest * size.n_scores  # such a term often separates, which takes many steps
    return min(size.n_terms, 12) * (one_round + 6e-7 * widest**2) + 2e-9 * size.n * widest**2


def quantile(size: Size) -> float:
    band = min(size.n, 3000 + size.side**0.5 * size.n ** (2 / 3))
    return float(0.01 + band * (3e-6 + 1e-9 * size.side**2))


def ordinal(size: Size) -> float:
    return logistic(replace(size, n_scores=1)) + 1e-8 * size.n * size.p * size.n_scores


def cox_lasso(size: Size) -> float:
    return 0.02 + 2 * logistic_lasso(size)
