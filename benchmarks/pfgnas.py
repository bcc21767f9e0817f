"""The tables of the PFGNAS paper.

python -m benchmarks.pfgnas TABLE... [--settings NAME...] [--rows TITLE...] [--seeds 0 1 2]

Finished runs are skipped, and an unfinished one resumes.
"""

import argparse
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.federation import Plan

SMOL = "hf:HuggingFaceTB/SmolLM2-{}-Instruct"
SCREENED = ("iterations=4", "candidates=5", "warm_start=false", "finalists=1", "baselines=none")
SHORT = (*SCREENED, "proposals=1")  # without the surrogate, as in the paper
_FULL = ("warm_start=false", "baselines=none", "proposals=1")  # the released program's budget, and three finalists
_NO_SEARCH = ("iterations=0", "warm_start=false", "fine_tune=0")


class Row(NamedTuple):
    plan: Plan
    shown: str = "pfgnas"  # the run's result, or one of its baselines


class Table(NamedTuple):
    settings: Sequence[str]
    rows: dict[str, Row]
    seeds: Sequence[int] = (0, 1, 2)


def _baseline(name: str, *changes: str) -> Row:
    return Row(Plan("random", (*_NO_SEARCH, f"baselines={name}", *changes)), name)


_FIXED = {"GCN": "gcn", "GraphSAGE": "sage", "GAT": "gat", "GIN": "gin", "SGC": "sgc", "ARMA": "arma", "APPNP": "appnp"}
_ROWS = {
    **{f"FL+{title}": _baseline("fedavg", f"networks={name}") for title, name in _FIXED.items()},
    "FL+DARTS": _baseline("darts"),
    "FL+GraphNAS": Row(Plan("rl", (*SHORT, "shared=true"))),
    "FLAGNNS": _baseline("flagnns"),
    "FED-PUB": _baseline("fedpub"),
    "PFGNAS-O": Row(Plan(SMOL.format("135M"), (*SHORT, "shared=true"))),
    "PFGNAS-R": Row(Plan("random", SHORT)),
    "PFGNAS-E": Row(Plan("evolution", SHORT)),
    "PFGNAS": Row(Plan(SMOL.format("135M"), SHORT)),
}
_VARIANTS = ("FED-PUB", "PFGNAS-O", "PFGNAS-R", "PFGNAS-E", "PFGNAS")
TABLES = {
    "uniform": Table(
        ("cora-3", "cora-5", "citeseer-3", "citeseer-5"),
        {title: row for title, row in _ROWS.items() if title not in ("PFGNAS-O", "PFGNAS-R")},
    ),
    "skewed": Table(["pubmed-3"], {title: _ROWS[title] for title in ("FL+GCN", "FL+GraphNAS", *_VARIANTS)}),
    "variants": Table(["pubmed-3", "pubmed-3-even"], {title: _ROWS[title] for title in _VARIANTS}, [0]),
    "llms": Table(
        ["citeseer-3", "pubmed-3"],
        {f"SmolLM2-{size}": Row(Plan(SMOL.format(size), SHORT)) for size in ("135M", "360M", "1.7B")},
    ),
    "controllers": Table(
        ["cora-3", "citeseer-3"],
        {
            "Random (PFGNAS-R)": _ROWS["PFGNAS-R"],
            "Random, with the surrogate": Row(Plan("random", SCREENED)),
            "SmolLM2-135M (PFGNAS)": _ROWS["PFGNAS"],
            "SmolLM2-135M, with the surrogate": Row(Plan(SMOL.format("135M"), SCREENED)),
            "Random, 150 candidates": Row(Plan("random", _FULL)),
            "SmolLM2-135M, 150 candidates": Row(Plan(SMOL.format("135M"), _FULL)),
        },
    ),
    "baselines": Table(
        ["cora-3", "citeseer-3"],
        {"FL+GraphSAGE": _ROWS["FL+GraphSAGE"], "FLAGNNS": _ROWS["FLAGNNS"], "FedSage+": _baseline("fedsage")},
        [0],
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=TABLES)
    parser.add_argument("--settings", nargs="+")
    parser.add_argument("--rows", nargs="+")
    parser.add_argument("--seeds", type=int, nargs="+")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    for table in map(TABLES.__getitem__, arguments.tables):
        for seed in arguments.seeds or table.seeds:
            for row in (row for title, row in table.rows.items() if title in (arguments.rows or [title])):
                for setting in arguments.settings or table.settings:
                    row.plan.store(setting, seed, arguments.jobs)


if __name__ == "__main__":
    main()
