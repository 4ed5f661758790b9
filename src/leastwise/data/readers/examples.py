"""The small data sets that scikit-learn ships, as `example:NAME`."""

import pandas as pd

from leastwise.core.errors import InputError, listing

TARGETS = {
    "example:diabetes": "progression",
    "example:iris": "species",
    "example:wine": "cultivar",
    "example:breast-cancer": "diagnosis",
}


def load(source: str) -> pd.DataFrame:
    """Give an example in its original units, with its target last."""
    from sklearn import datasets

    if source not in TARGETS:
        raise InputError(f"There is no {source!r}. The examples are {listing(TARGETS)}.")
    name = source.removeprefix("example:").replace("-", "_")
    options = {"scaled": False} if name == "diabetes" else {}
    data = getattr(datasets, f"load_{name}")(**options)
    target = data.target if name == "diabetes" else data.target_names[data.target]
    return pd.DataFrame(data.data, columns=data.feature_names).assign(**{TARGETS[source]: target})
