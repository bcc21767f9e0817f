"""The federated search with its own defaults."""

import statistics

import numpy as np

from benchmarks import results
from benchmarks.tables.markdown import spread, table

_CITATIONS = ("cora-3", "cora-10", "citeseer-3", "citeseer-10")


def _runs(setting: str, way: str) -> list[dict]:
    return [run for key, run in results.read("joining").items() if key.split()[:2] == [setting, way]]


def twitch() -> str:
    rows = []
    for split in ("split", "few"):
        found = {
            way: np.array([x["sites"] for x in _runs(f"twitch-{split}", way)])
            for way in ("together", "alone", "pooled")
        }
        gains = found["together"].mean(0) - found["alone"].mean(0)
        weight = np.mean([run["local_weights"] for run in _runs(f"twitch-{split}", "together")])
        means = [spread(scores.mean(1).tolist()) for scores in found.values()]
        rows.append([f"`{split}`", *means, f"{gains.min():+.2f} to {gains.max():+.2f}", f"{weight:.0%}"])
    return table(["Labels", "Together", "Alone", "Pooled", "A site's gain", "Own models' weight"], rows)


def protected() -> str:
    alone, rows = np.array([x["sites"] for x in _runs("twitch-few", "alone")]), []
    titles = {"together": "In the clear", "secure": "`--secure`"} | {
        f"epsilon={x}": f"`--epsilon {x}`" for x in (8, 4, 1)
    }
    for way, title in titles.items():
        runs = _runs("twitch-few", way)
        scores, own = (np.array([run[key] for run in runs]) for key in ("sites", "own_search"))
        gains, candidates = scores.mean(0) - alone.mean(0), statistics.mean(run["candidates"] for run in runs)
        gain = f"{gains.mean():+.2f} ({gains.min():+.2f} to {gains.max():+.2f})"
        seconds = round(statistics.mean(run["seconds"] for run in runs))
        rows.append(
            [title, spread(scores.mean(1).tolist()), gain, f"{(scores - own).mean():+.2f}", round(candidates), seconds]
        )
    rows.append(["`fit` alone", spread(alone.mean(1).tolist()), "", "", "", ""])
    return table(
        ["", "ROC AUC", "Against alone (worst to best site)", "Against its own search", "Candidates", "Seconds"], rows
    )


def masks() -> str:
    rows = []
    for work, title in (("rounds", "Rounds alone"), ("run", "With each site's own search")):
        clear, secure = (results.read("privacy")[f"time {work}"][way] for way in ("clear", "secure"))
        more = f"{secure['seconds'] / clear['seconds'] - 1:+.0%}"
        rows.append(
            [title, clear["seconds"], secure["seconds"], more, round(clear["megabytes"]), round(secure["megabytes"])]
        )
    return table(["", "Seconds in the clear", "With `--secure`", "Change", "MB in the clear", "With `--secure`"], rows)


def canaries() -> str:
    found = {x: results.read("privacy")[f"canaries epsilon={x}"] for x in (1, 4, 8)}
    rows = [[x, f"{bounds['with_noise']:.2f}", f"{bounds['without_noise']:.2f}"] for x, bounds in found.items()]
    return table(["Claimed ε", "Lower bound", "With the noise off"], rows)


def citations() -> str:
    rows = []
    for setting in _CITATIONS:
        runs = [_runs(setting, way) for way in ("together", "alone", "fedavg")]
        pooled = [spread([np.average(x["sites"], weights=x["nodes"]) for x in way]) for way in runs]
        whole = [spread([x["whole_graph"] for x in way if x["whole_graph"]]) for way in runs[::2]]
        rows.append([setting, *pooled, *whole, round(statistics.mean(x["candidates"] for x in runs[0]))])
    header = ["Setting", "Together", "Alone", "FedAvg", "Whole graph: together", "Whole graph: FedAvg", "Candidates"]
    return table(header, rows)


def personal() -> str:
    rows = []
    for title, shared in (("One per site", "shared=false"), ("One for all", "shared=true")):
        runs = [run for key, run in results.read("federation").items() if "mixed-homophily" in key and shared in key]
        scores = [spread([run[part]["pfgnas"]["pooled"] for run in runs]) for part in ("validation", "test")]
        rows.append([title, len(runs), *scores])
    return table(["Architectures", "Seeds", "Pooled validation", "Pooled test"], rows)
