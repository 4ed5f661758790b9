"""A table that the additive model has work to do on."""

import numpy as np
import pandas as pd


def curved(n=600, seed=0, noise=0.3):
    """Give a table with a line, a curve, a factor, a pair, and a useless column; and its mean."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        np.round(rng.uniform(-2, 2, (n, 5)) * 256) / 256, columns=["line", "wave", "a", "b", "idle"]
    ).assign(site=rng.choice(["east", "north", "west"], n))
    mean = frame["line"] + 2 * np.sin(2 * frame["wave"]) + frame["a"] * frame["b"]
    mean += frame["site"].map({"east": 0, "north": 2, "west": -1})
    return frame, mean + noise * rng.normal(size=n), mean


def shapes(model):
    return model.term_tests()["shape"].to_dict()
