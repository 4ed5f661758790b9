"""Run a peer in R. R times the call itself, so start-up and loading do not count."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from race import MissingPeerError, Timed

SCRIPT = Path(__file__).with_name("peers.R")


def run_r(job, X, y, alphas=(), tol=0.0, folds=(), l1_ratio=1.0):
    """Give the job's answer, as a flat array. RSCRIPT may name an Rscript that is not on PATH."""
    rscript = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
    if rscript is None:
        raise MissingPeerError
    arrays = {
        "y": y,
        "alphas": alphas,
        "shape": X.shape,
        "l1_ratio": l1_ratio,
        "folds": np.add(folds, 1),
    }
    if sp.issparse(X):
        arrays |= {"values": X.data, "rows": X.indices, "starts": X.indptr}
    else:
        arrays["X"] = X.ravel(order="F")
    with tempfile.TemporaryDirectory() as folder:
        for name, values in arrays.items():
            np.asarray(values, dtype=np.float64).tofile(Path(folder, name))
        done = subprocess.run([rscript, SCRIPT, job, folder, str(tol)], capture_output=True)
        if done.returncode == 3:
            raise MissingPeerError
        if done.returncode:
            raise RuntimeError(done.stderr.decode())
        out = np.fromfile(Path(folder, "out"))
    return Timed(out[1:], out[0])
