"""What `inspect` prints."""

import textwrap
from typing import Any

from graphwright.base.wording import counted, summarised_columns
from graphwright.cli.diagram import diagram
from graphwright.cli.terminal import printable, table
from graphwright.report.phrases import amount, decimal, percent

_MOST_CLASSES = 12  # whose connections are all shown


def inspected(figures: dict[str, Any]) -> str:
    every = [*figures["columns"], *figures.get("database", {}).get("columns", ())]
    columns = summarised_columns((column["name"], column["kind"], column["reason"]) for column in every)
    lines = [*table(_sizes(figures), 2), ""]
    if "database" in figures:
        lines += [*diagram(figures["database"]), ""]
    lines += table([("column", "kind", "why"), *columns], 3)
    if len(columns) < len(every):
        lines.append("  (--json has every column)")
    if figures.get("values"):
        lines += ["", *table([(name.replace("_", " "), amount(value)) for name, value in figures["values"].items()])]
    elif figures.get("labels"):
        lines += ["", *_labels(figures)]
    elif figures.get("classes"):
        lines += ["", *_classes(figures)]
    return "\n".join([*lines, "", textwrap.fill(printable(figures["reading"]), 100)])


def _has_timed_labels(figures: dict[str, Any]) -> bool:
    return "database" in figures and figures["database"]["examples"]["are_timed_labels"]


def _sizes(figures: dict[str, Any]) -> list[tuple[str, str]]:
    direction = ("directed" if figures["directed"] else "undirected") + ", weighted" * figures["weighted"]
    nodes = "{nodes:,}, of which {labelled:,} are labelled and {isolated_nodes:,} isolated".format(**figures)
    edges = "{edges:,}, {}; repeats: {repeated_edges:,}; self-loops: {self_loops:,}".format(direction, **figures)
    if _has_timed_labels(figures):
        examples = "{:,}, of which {labelled:,} are labelled".format(
            figures["database"]["examples"]["count"], **figures
        )
        return [("Nodes", f"{figures['nodes']:,}"), ("Examples", examples), ("Task", figures["task"])]
    if "database" in figures and not figures["edges"]:
        return [("Nodes", "{nodes:,}, of which {labelled:,} are labelled".format(**figures)), ("Task", figures["task"])]
    rows = [("Nodes", nodes), ("Edges", edges)]
    if figures["edge_types"]:
        rows.append(("Edge types", textwrap.shorten(", ".join(figures["edge_types"]), 90)))
    if figures["splits"]:
        sizes = "/".join(f"{size:,}" for size in figures["split_sizes"])
        rows.append(("Splits", f"{counted(figures['splits'], 'split')}; split 0 is {sizes} (training/validation/test)"))
    measures = {name: x for name, x in figures["homophily"].items() if name != "class_insensitive"}
    homophily = ", ".join(f"{name.replace('_', ' ')} {decimal(value)}" for name, value in measures.items())
    if figures["task"] != "classification":
        rows.append(("Task", figures["task"]))
    components = f"{figures['components']:,}; the largest has {figures['largest_component']:,} nodes"
    return [*rows, ("Components", components), ("Homophily", homophily)]


def _labels(figures: dict[str, Any]) -> list[str]:
    sizes = sorted(figures["labels"].items(), key=lambda pair: -pair[1])
    rows = [(name, f"{size:,}", percent(size / figures["labelled"])) for name, size in sizes[: 4 * _MOST_CLASSES]]
    rest = f"; --json has all {len(sizes):,} labels" * (len(rows) < len(sizes))
    empty = f"{figures['empty_sets']:,} with none"
    return [
        *table([("label", "nodes", "share"), *rows]),
        f"  ({figures['labels_per_node']:.2f} labels a node, {empty}{rest})",
    ]


def _classes(figures: dict[str, Any]) -> list[str]:
    classes = figures["classes"]
    few = len(classes) <= _MOST_CLASSES
    if not figures["edges"] or _has_timed_labels(figures):
        shares = [(name, f"{size:,}", percent(size / max(1, figures["labelled"]))) for name, size in classes.items()]
        return table([("class", "examples" if _has_timed_labels(figures) else "nodes", "share"), *shares])
    ends = [f"→ {name[:12]}" for name in classes] if few else ["→ itself"]
    rows = [["class", "nodes", "share", *ends]]
    for position, (name, size) in enumerate(classes.items()):
        connections = figures["class_connections"][position]
        shown = connections if few else [connections[position]]
        rows.append([name, f"{size:,}", percent(size / max(1, figures["labelled"])), *(f"{x:.2f}" for x in shown)])
    rest = "" if few else "; --json has the whole matrix"
    return [*table(rows), f"  (→: the share of the class's edges that end in that class{rest})"]
