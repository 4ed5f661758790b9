"""ISTA and FISTA against coordinate descent, on one lasso problem."""

import numpy as np
from matplotlib import pyplot

import leastwise as lw

rng, alpha = np.random.default_rng(0), 0.05
X = rng.normal(size=(200, 50)) + 0.7 * rng.normal(size=(200, 1))
y = X[:, :5].sum(axis=1) + rng.normal(size=200)
X, y = X - X.mean(axis=0), y - y.mean()


def objective(coef):
    return np.mean((y - X @ coef) ** 2) / 2 + alpha * np.abs(coef).sum()


coef, sweeps = np.zeros(50), []
for _ in range(100):
    sweeps.append(objective(coef))
    for j, column in enumerate(X.T):
        pull = column @ (y - X @ coef + column * coef[j])
        coef[j] = lw.soft_threshold(pull, 200 * alpha) / (column @ column)

exact = lw.Lasso(alpha, tol=1e-12).fit(X, y)
histories = {
    "ISTA": lw.proximal_gradient(X, y, alpha).objective,
    "FISTA": lw.proximal_gradient(X, y, alpha, accelerate=True).objective,
    "coordinate descent": np.array(sweeps),
}
ax = pyplot.subplots(layout="constrained")[1]
for name, history in histories.items():
    ax.semilogy(np.maximum(history[:300] - objective(exact.coef_), 1e-14), label=name)
ax.set(xlabel="passes over X", ylabel="objective above its minimum")
ax.legend()
ax.figure.savefig("ista_and_descent.png")
print(f"Lasso needs {exact.n_iter_} active-set steps, and proves a gap of {exact.dual_gap_:.0e}.")
