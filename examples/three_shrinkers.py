"""Best subset, ridge and the lasso: how each treats an estimate, and the region that it allows."""

import numpy as np
from matplotlib import pyplot

import leastwise as lw

rng = np.random.default_rng(0)
figure, (top, bottom) = pyplot.subplots(2, 3, figsize=(10, 6.5), layout="constrained")

# On orthonormal columns, each method is a function of the least-squares estimate.
estimates = np.linspace(-3, 3, 40)
Z = rng.normal(size=(100, 40))
Z = 10 * np.linalg.qr(Z - Z.mean(axis=0))[0]
rules = {
    "best subset": (lw.BestSubset(size=26), lw.hard_threshold(estimates, 1.05)),
    "ridge": (lw.Ridge(100), estimates / 2),
    "lasso": (lw.Lasso(1), lw.soft_threshold(estimates, 1)),
}
for ax, (name, (model, rule)) in zip(top, rules.items(), strict=True):
    ax.plot(estimates, estimates, ":", color="grey")
    ax.plot(estimates, rule, estimates, model.fit(Z, Z @ estimates).coef_, ".")
    ax.set(title=name, xlabel="least squares", ylabel="estimate")

# With two correlated columns, each fit is where a contour of the RSS meets the allowed region.
X = rng.normal(size=(100, 2)) + 0.7 * rng.normal(size=(100, 1))
y = X @ [0.5, 2] + rng.normal(size=100)
a, b = np.meshgrid(np.linspace(-1.5, 2.5, 301), np.linspace(-1.5, 3, 301))
rss = np.var(y - a[..., None] * X[:, 0] - b[..., None] * X[:, 1], axis=-1)
regions = [
    (lw.BestSubset(size=1), np.minimum(abs(a), abs(b)) < 0.03),
    (lw.Ridge(max_norm=1), a**2 + b**2 < 1),
    (lw.Lasso(max_norm=1), abs(a) + abs(b) < 1),
]
for ax, (model, region) in zip(bottom, regions, strict=True):
    reached = np.var(y - model.fit(X, y).predict(X))
    ax.contourf(a, b, region, [0.5, 1], alpha=0.3)
    ax.contour(a, b, rss, np.linspace(rss.min(), reached, 4)[1:], colors="grey")
    ax.plot(*model.coef_, "o", color="C1")
    ax.set(xlabel="first coefficient", ylabel="second coefficient", aspect="equal")
figure.savefig("three_shrinkers.png")
