"""The tables of the Auto-HeG paper.

python -m benchmarks.autoheg FOLDER TABLE... [--sets NAME...] [--rows TITLE...]

FOLDER holds npz/cornell_2020.npz. Finished cells are skipped, and an unfinished search resumes.
"""

import argparse
import json
import random
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from benchmarks import results
from benchmarks.criteria import noting_selections
from benchmarks.graphs import HETEROPHILIC, HOMOPHILIC, SEVEN, WEBKB, load
from graphwright import Graph, NodeClassifier
from graphwright.base.records import to_json
from graphwright.nn.supernet import fill_in
from graphwright.search.autoheg import options_of
from graphwright.search.fixed import NETWORKS
from graphwright.search.settings import AutoHegSettings
from graphwright.search.trial import Recipe

_PAPERS_WAY = {"direction": "as-given", "hop_limit": None}
_SAME_FEATURES = {"scaling": "unit-sum"}  # as the searches read them, so a fixed network may not tune this
_SECONDS = 120  # for a search with our defaults
_RUNS = Path("runs/benchmarks/autoheg")
_COLLAPSED = 2 / 3  # of a trial's validation accuracy, under which a retraining has failed
_SAMPLED, _SAMPLED_ON = 20, 3  # architectures from each space, and the splits that each trains on


class Row(NamedTuple):
    changes: str  # to Auto-HeG's settings; `method`, `protocol` and `space` choose what else runs
    sets: Sequence[str]  # unless others are asked for

    def key(self, name: str) -> str:
        return " ".join([name, *self.changes.split(), "seed=0"])

    @property
    def settings(self) -> dict[str, str]:
        return dict(change.split("=") for change in self.changes.split())

    @property
    def criterion(self) -> str:
        return self.settings.get("selection", "heterophily")


_AUTO_HEG = Row("", SEVEN)
TABLES = {
    "accuracy": {
        "Auto-HeG": _AUTO_HEG,
        "Auto-HeG, our defaults": Row("method=autoheg", SEVEN),
        "SANE": Row("method=sane", SEVEN),
        "SANE-hete": Row("method=sane-hete", SEVEN),
        "GraphNAS": Row("method=graphnas iterations=5", SEVEN),
        "SNAG": Row("method=snag iterations=5", SEVEN),
        "H2GCN-1": Row("method=h2gcn layers=1", HETEROPHILIC),
        "H2GCN-2": Row("method=h2gcn layers=2", HETEROPHILIC),
        "MixHop": Row("method=mixhop", HETEROPHILIC),
        "GPR-GNN": Row("method=gprgnn", HETEROPHILIC),
        "FAGCN": Row("method=fagcn", HETEROPHILIC),
        "GCNII": Row("method=gcnii", SEVEN),
        "Geom-GCN-I": Row("method=geom_gcn_i", SEVEN),
        "Geom-GCN-P": Row("method=geom_gcn_p", SEVEN),
        "Geom-GCN-S": Row("method=geom_gcn_s", SEVEN),
        "GCN": Row("method=gcn", HOMOPHILIC),
        "GAT": Row("method=gat", HOMOPHILIC),
        "GraphSAGE": Row("method=sage", HOMOPHILIC),
        "SGC": Row("method=sgc", HOMOPHILIC),
        "MLP": Row("method=mlp", SEVEN),
    },
    "selection": {
        "Heterophily": Row("recheck=0", SEVEN),
        "Validation loss": Row("recheck=0 selection=validation-loss", SEVEN),
        "Argmax": Row("recheck=0 selection=argmax", SEVEN),
    },
    "shrinking": {
        "With shrinking": Row("recheck=0", WEBKB),
        "Without": Row("recheck=0 shrink_rounds=0 final_epochs=1600", WEBKB),
        "The released program's nine": Row("recheck=0 operators=heterophilic,sage,sage_sum shrink_rounds=0", WEBKB),
    },
    "spaces": {
        name.capitalize(): Row(f"space={name}", WEBKB) for name in ("all", "homophilic", "heterophilic", "mixed")
    },
    "times": {"Five epochs": Row("times", HETEROPHILIC)},
    "protocols": {
        "search-once": Row("", (*WEBKB, "cornell")),
        "per-split": Row("protocol=per-split trials=5", WEBKB),
    },
}


def _summary(runs: list[dict]) -> dict:
    found = {}
    for part in ("validation", "test"):
        percent = [round(100 * run["scores"][part]["accuracy"], 2) for run in runs]
        spread = {"mean": round(statistics.mean(percent), 2), "deviation": round(statistics.pstdev(percent), 2)}
        found[part] = spread | {"splits": percent}
    return found


def _retrained(graph: Graph, recipe: dict, splits: int, jobs: int) -> Iterator[dict]:
    for split in range(splits):
        model = NodeClassifier(architecture=recipe, metric="accuracy", seed=split, jobs=jobs)
        yield model.fit(graph, split).result_


def reliably_retrained(graph: Graph, trials: list[dict], jobs: int) -> dict:
    """Return the cell of a fixed network's best trial that never collapses when it is trained again.

    Tuning judges a trial on one seed, and a high learning rate may suit only some seeds.
    """
    ranked = sorted((trial for trial in trials if trial["standing"]), key=itemgetter("standing"), reverse=True)
    for passed_over, trial in enumerate(ranked):
        recipe, runs = {part: trial[part] for part in ("architecture", "training")}, []
        for run in _retrained(graph, recipe, 10, jobs):
            if run["scores"]["validation"]["accuracy"] < _COLLAPSED * trial["standing"][0]:
                break
            runs.append(run)
        else:
            return _cell(recipe, runs) | {"passed_over": passed_over}
    raise RuntimeError("Every trial collapses when it is trained again.")


def _cell(recipe: dict, runs: list[dict]) -> dict:
    return {"architecture": runs[0]["architecture"], **_summary(runs), "recipe": recipe}


def sampled(graph: Graph, space: str, jobs: int) -> dict:
    """Figure 2: untuned random architectures. The mixed space is a random half of each group of operators."""
    chance = random.Random(0)
    groups = [AutoHegSettings(operators=name).operators for name in ("homophilic", "heterophilic")]
    halves = [name for group in groups for name in chance.sample(group, -(-len(group) // 2))]
    settings = AutoHegSettings(operators=halves if space == "mixed" else space, scaling="unit-sum", **_PAPERS_WAY)
    options, means = options_of(settings), []
    for _ in range(_SAMPLED):
        chosen = {place: chance.choice(names) for place, names in options.items()}
        chosen[f"skip_{chance.randint(1, settings.searched_layers)}"] = "skip"
        recipe = Recipe(fill_in(settings.template(), chosen), replace(settings.training, patience=50))
        means.append(_summary([*_retrained(graph, to_json(recipe), _SAMPLED_ON, jobs)])["test"]["mean"])
    return {"protocol": f"splits 0 to {_SAMPLED_ON - 1}", "seed": 0, "operators": settings.operators, "test": means}


def five_epochs(graph: Graph, jobs: int) -> dict:
    """Table A3: the seconds of five epochs of each search. An epoch of GraphNAS trains one candidate."""
    supernet = {"shrink_rounds": 0, "final_epochs": 20, "selection": "argmax", "recheck": 0, "epochs": 1}
    plans = {
        "graphnas": ({"iterations": 1, "candidates": 5}, "search", 5),
        "sane": (supernet, "supernet", 20),
        "autoheg-paper": (supernet, "supernet", 20),
    }
    seconds: dict[str, list[float]] = {method: [] for method in plans}
    for seed in range(3):  # the median leaves out the turn in which the kernels load
        for method, (changes, phase, epochs) in plans.items():
            model = NodeClassifier(method, seed=seed, jobs=jobs, settings={**_PAPERS_WAY, "trials": 0, **changes})
            seconds[method].append(5 * model.fit(graph, 0).result_["seconds"][phase] / epochs)
    medians = {method.removesuffix("-paper"): round(statistics.median(x), 3) for method, x in seconds.items()}
    return {"protocol": "split 0, in turn in one process", "seeds": [0, 1, 2], "jobs": jobs, "seconds": medians}


def _trials(name: str) -> int:
    return 5 if name == "pubmed" else 20


def _searched(graph: Graph, name: str, row: Row, split: int, jobs: int) -> tuple[NodeClassifier, dict]:
    """Return a row's fitted search and its settings."""
    changes = row.settings
    method = changes.pop("method", "autoheg-paper")
    changes.pop("protocol", None)
    settings = {**(_SAME_FEATURES if method in NETWORKS else _PAPERS_WAY), "trials": _trials(name), **changes}
    settings, limit = (changes, _SECONDS) if method == "autoheg" else (settings, None)
    model = NodeClassifier(method, time_limit=limit, metric="accuracy", seed=split, jobs=jobs, settings=settings)
    return model.fit(graph, split, out=_RUNS / row.key(name) / str(split), resume=True), settings


def _auto_heg(graph: Graph, name: str, jobs: int) -> tuple[NodeClassifier, dict, dict]:
    """Return Auto-HeG's search on split 0, its settings, and the recipe that each criterion takes from its supernet."""
    path = _RUNS / _AUTO_HEG.key(name) / "selections.json"
    with noting_selections(path):
        found, settings = _searched(graph, name, _AUTO_HEG, 0, jobs)
    return found, settings, json.loads(path.read_text())


def _finished(name: str, row: Row) -> dict | None:
    return results.read("autoheg").get(row.key(name))


def _selections(graph: Graph, name: str, jobs: int) -> tuple[dict, dict]:
    """Return Auto-HeG's settings and each criterion's recipe. A stored cell saves training its supernet again."""
    if cell := _finished(name, _AUTO_HEG):
        return cell["settings"], cell["selections"]
    return _auto_heg(graph, name, jobs)[1:]


def _selected(graph: Graph, name: str, row: Row, jobs: int) -> tuple[NodeClassifier, dict]:
    """Table 4: tune what a criterion selects. That equals a search of its own with the row's settings."""
    settings, recipes = _selections(graph, name, jobs)
    recipe, tuning = recipes[row.criterion], {"trials": _trials(name)}
    model = NodeClassifier(architecture=recipe, metric="accuracy", seed=0, jobs=jobs, settings=tuning)
    return model.fit(graph, 0, out=_RUNS / row.key(name) / "0", resume=True), settings | row.settings


def _of_same_selection(graph: Graph, name: str, row: Row, jobs: int) -> dict | None:
    """Return the finished cell of a criterion that selects the same recipe, as the seeded runs would be the same."""
    settings, recipes = _selections(graph, name, jobs)
    for other in TABLES["selection"].values():
        if recipes[other.criterion] == recipes[row.criterion] and (cell := _finished(name, other)):
            return cell | {"settings": settings | row.settings}
    return None


def measure(graph: Graph, name: str, row: Row, jobs: int) -> dict:
    if row.changes == "times":
        return five_epochs(graph, jobs)
    if "space" in row.settings:
        return sampled(graph, row.settings["space"], jobs)
    result = {"protocol": row.settings.get("protocol", "search-once"), "seed": 0, "jobs": jobs}
    if result["protocol"] == "per-split":
        searches = [_searched(graph, name, row, split, jobs) for split in range(10)]
        return result | {"settings": searches[0][1], **_summary([found.result_ for found, _ in searches])}
    if row.changes == _AUTO_HEG.changes:
        found, settings, result["selections"] = _auto_heg(graph, name, jobs)
    elif row.changes in (x.changes for x in TABLES["selection"].values()):
        if cell := _of_same_selection(graph, name, row, jobs):
            return cell
        found, settings = _selected(graph, name, row, jobs)
    else:
        found, settings = _searched(graph, name, row, 0, jobs)
    result["settings"] = settings
    if row.settings.get("method") in NETWORKS:
        search = json.loads((_RUNS / row.key(name) / "0" / "search.json").read_text())
        return result | reliably_retrained(graph, search["trials"], jobs)
    return result | _cell(found.architecture_, [*_retrained(graph, found.architecture_, 10, jobs)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="+", choices=TABLES)
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--rows", nargs="+")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    rows = [pair for table in arguments.tables for pair in TABLES[table].items()]
    for row in (row for title, row in rows if title in (arguments.rows or [title])):
        for name in arguments.sets or row.sets:
            if not _finished(name, row):
                results.add("autoheg", row.key(name), measure(load(arguments.folder, name), name, row, arguments.jobs))
                print(row.key(name), flush=True)


if __name__ == "__main__":
    main()
