"""Compiling the kernels ahead of time, by training networks that call them."""

from collections.abc import Callable
from typing import Any

import graphwright
from graphwright.cli.terminal import say

_WIDTHS = 32, 64  # a kernel is compiled for each width, and a search starts with these
# One for each kernel that operators call.
_OPERATORS = (
    *("sage", "sage_max", "relational", "gine", "acm", "geniepath", "fagcn", "supergat"),
    *("gat", "gat_sym", "gat_cos", "gat_linear", "gat_gen_linear"),
)


def _recipe(width: int, batch: int | None) -> dict[str, Any]:
    layers = [{"operator": "gcn", "hop": 2, "norm": "batch"}]
    layers += [{"operator": name, "skip": number >= len(_OPERATORS) - 2} for number, name in enumerate(_OPERATORS)]
    architecture = {"layers": layers, "width": width, "join": "lstm", "input_dropout": 0.1, "labels": "masked"}
    return {"architecture": architecture, "training": {"epochs": 1, "batch": batch}}


def compile_kernels(make_graph: Callable[..., Any], make_payments: Callable[..., Any]) -> None:
    say("Compiling the kernels.")
    graph = make_graph(400, homophily=0.8, seed=0)
    for width, batch in zip(_WIDTHS, (64, None), strict=True):
        graphwright.NodeClassifier(architecture=_recipe(width, batch), device="cpu").fit(graph, "0.6/0.2/0.2")
    accounts, payments, labels = make_payments(300, 6)
    dated = graphwright.Graph.from_tables(accounts, payments, labels=labels, time="time")
    graphwright.NodeClassifier("linear", device="cpu", settings={"epochs": 1}).fit(dated, log=lambda message: None)
