"""Shrinking adds bias and removes variance, so some ridge beats least squares."""

import numpy as np

import leastwise as lw

rng = np.random.default_rng(0)
X = rng.normal(size=(40, 15)) + rng.normal(size=(40, 1))
estimators = {"least squares": lw.LinearRegression()}
estimators |= {f"ridge, df = {df}": lw.Ridge(df=df) for df in (12, 9, 6, 3)}
estimators["lasso"] = lw.Lasso(0.2)

result = lw.bias_variance(estimators, X, rng.normal(scale=0.5, size=15), 2.0, n_simulations=300)
print(result.table()[["squared_bias", "variance", "mse", "mse_mc_error"]])
result.plot().figure.savefig("bias_and_variance.png")
