"""Race leastwise against its peers, and print the ratios, the memory and the start-up times."""

import argparse
import subprocess
import sys
from dataclasses import replace

import additive
import grouped
import large
import main_job
import neighbours
import numpy as np
import real_tables
import resources
import searches
import sweep
import targets
import workloads
from race import race
from rows import ROWS

EXTRAS = {
    "tables": real_tables.recommendations,
    "raw": real_tables.raw,
    "catboost": main_job.on_raw_tables,
    "shapes": main_job.on_shapes,
    "cores": main_job.on_two_cores,
    "compare-sweep": main_job.sweep,
    "nested": real_tables.against_glmnet,
    "additive": additive.against_boosting,
    "additive-alone": additive.against_the_lasso,
    "additive-release": additive.against_the_last_release,
    "additive-large": additive.on_many_rows,
    "bands": additive.bands,
    "linear": additive.on_linear_data,
    "panels": grouped.panels,
    "mixed": grouped.mixed,
    "targets": targets.targets,
    "treatment": grouped.treatment,
    "components": additive.components,
    "sweep": sweep.sweep,
    "noise": real_tables.noise,
    "start-up": resources.start_up,
    "compare": resources.comparisons,
    "stream": large.stream,
    "cluster": large.cluster,
    "neighbours": neighbours.neighbours,
    "growth": neighbours.growth,
    "reach": searches.reach,
}


def verdict(met):
    return "met" if met else "MISSED"


def run_row(name, seed):
    row = ROWS[name]
    shape = replace(workloads.SHAPES[row.workload], **(row.changes or {}))
    X, y = workloads.make(shape, seed)
    contest = row.contest(X, y, shape)
    contest.ours()
    memory, limit = resources.peak_megabytes(contest.ours), resources.memory_limit(row.workload, X)
    if row.workload in ("tall", "million"):
        by_row = row.contest(np.ascontiguousarray(X), y, shape)
        memory = max(memory, resources.peak_megabytes(by_row.ours))
        del by_row
    ours, peer, theirs, notes = race(contest)
    result = "no peer to compare with"
    if peer is not None:
        ratio = theirs / ours
        result = f"{ratio:.3g}x {peer}, target {row.target:g}x: {verdict(ratio >= row.target)}"
    print(f"{name}: {ours:.3g} s, {result}")
    print(f"    {'; '.join(notes)}")
    print(f"    memory {memory:.0f} MB, limit {limit:.0f}: {verdict(memory < limit)}", flush=True)


def run_extra(name, seed):
    is_seeded = name.endswith(("sweep", "targets"))
    for label, value, limit in EXTRAS[name](*[seed] * is_seeded):
        judged = "" if limit is None else f", limit {limit:g}: {verdict(value < limit)}"
        print(f"{label}: {value:.4g}{judged}", flush=True)


def run_apart(names, seed):
    """Give each row a process, so that none inherits another's memory, threads or failure."""
    failed = []
    for name in names:
        print(f"[{name}]", flush=True)
        if subprocess.call([sys.executable, __file__, name, f"--seed={seed}"]):
            failed.append(name)
    if failed:
        sys.exit(f"These rows failed: {', '.join(failed)}")


def main():
    every = [*EXTRAS, *ROWS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"by default all of: {', '.join(every)}")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    names = arguments.rows or every
    if unknown := [name for name in names if name not in every]:
        parser.error(f"there is no row {unknown[0]}")
    if len(names) > 1:
        run_apart(names, arguments.seed)
    else:
        (run_row if names[0] in ROWS else run_extra)(names[0], arguments.seed)


if __name__ == "__main__":
    main()
