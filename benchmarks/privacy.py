"""What secure aggregation costs in time, and what canary nodes show of differential privacy.

python -m benchmarks.privacy FOLDER [time] [canaries]

The scores under both are among those of `benchmarks.joining`.
"""

import argparse
import statistics
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks import results
from benchmarks.canaries import lower_bound
from benchmarks.joining import EPSILONS, Federation
from graphwright import FederatedClassifier
from graphwright.federation.protection import DELTA

_RUNS = 200  # of 500 canaries each
# No early stopping and no choice by a score, so that both ways train the same networks for the same rounds.
_ROUNDS = {"optimiser_at": "coordinator", "networks": "gcn,sage,gat,mlp", "rounds": 40, "patience": 40}
_ROUNDS |= {"warm_start": False, "iterations": 0, "fine_tune": 0}
_WORKS = {"rounds": _ROUNDS | {"baselines": "fedavg"}, "run": _ROUNDS | {"local_trials": 10}}


def seconds(folder: Path, settings: dict) -> dict:
    """Return the medians of three runs each way, in turn, after one that loads the kernels."""
    sites = Federation(folder, "twitch-few", 0).sites

    def run(secure: bool) -> dict:
        model = FederatedClassifier("evolution", metric="roc_auc", jobs=1, settings=settings, secure=secure)
        result = model.fit(sites, 0, log=lambda message: None).result_
        return {"seconds": result["seconds"]["total"], "megabytes": sum(result["bytes"].values()) / 1e6}

    run(True)
    runs = [{"clear": run(False), "secure": run(True)} for _ in range(3)]
    return {
        way: {name: round(statistics.median(x[way][name] for x in runs), 1) for name in runs[0][way]} for way in runs[0]
    }


def canaries(epsilon: float) -> dict:
    with_noise = lower_bound(epsilon, DELTA, _RUNS)
    with patch("graphwright.federation.private.noise.gaussian", np.zeros):
        without = lower_bound(epsilon, DELTA, _RUNS)
    return {"delta": DELTA, "runs": _RUNS, "with_noise": round(with_noise, 2), "without_noise": round(without, 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=["time", "canaries"])
    arguments = parser.parse_args()
    for part, settings in _WORKS.items() if "time" in arguments.parts else ():
        results.add("privacy", f"time {part}", seconds(arguments.folder, settings))
    for epsilon in EPSILONS if "canaries" in arguments.parts else ():
        results.add("privacy", f"canaries epsilon={epsilon}", canaries(epsilon))


if __name__ == "__main__":
    main()
