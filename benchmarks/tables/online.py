"""Single nodes: the scorer, explanations and the server."""

from benchmarks import results
from benchmarks.tables.markdown import table

_TITLES = {"real/cora": "Cora", "real/actor": "Actor", "real/minesweeper": "Minesweeper"}
_TITLES |= {"hubs/cora": "Cora's largest hubs", "hubs/actor": "Actor's largest hubs"}


def _milliseconds(found: dict[str, float], name: str) -> str:
    return f"{1000 * found[f'{name}_median']:,.0f} ms, at most {1000 * found[f'{name}_most']:,.0f}"


def speed() -> str:
    found = results.read("online")
    plain, linked = found["speed"], found["linked"]
    rows: list[list[object]] = [
        ["A pass over the whole graph", f"{plain['whole_pass']:.1f} s", ""],
        ["Preparing the scorer", f"{plain['preparing']:.1f} s", ""],
        ["A node of the graph", f"{1000 * plain['look_up']:.2f} ms", ""],
        ["The same at another time", "", _milliseconds(linked, "at_a_time")],
        ["A new node", *(_milliseconds(x, "new_node") for x in (plain, linked))],
        ["Its largest error in a probability", *(f"{x['new_node_error_most']:.4f}" for x in (plain, linked))],
        ["An explanation", *(_milliseconds(x, "explaining") for x in (plain, linked))],
    ]
    return table(["Median", f"200,000 nodes, {plain['members']} members", f"{linked['rows']:,} dated payments"], rows)


def planted() -> str:
    found, rows = results.read("online"), []
    for cause, title in (("column", "One of ten columns"), ("neighbour", "One neighbour with a mark")):
        own = found[f"planted/{cause}"]
        firsts = (f"{own[key]} of {own['nodes']}" if key in own else "" for key in ("column_first", "neighbour_first"))
        rows.append([title, *firsts])
    return table(["Planted cause", "Its column comes first", "The neighbour comes first"], rows)


def removal() -> str:
    found, rows = results.read("online"), []
    for key, title in _TITLES.items():
        own = found[key]
        changes = (f"{own[name]:.2g}" for name in ("top", "random", "error"))
        rows.append([title, own["nodes"], *changes, f"{own['explaining_most']:.2f} s"])
    return table(["Graph", "Nodes", "Top neighbour", "Random neighbour", "Error of the effect", "Slowest"], rows)


def server() -> str:
    own = results.read("online")["server"]
    times = (f"{1000 * own[name]:.0f} ms" for name in ("median", "percentile_99"))
    row = [f"{own['requests']:,}", own["clients"], *times, *(f"{own['mib'][k]:.1f} MiB" for k in (0, -1))]
    return table(["Requests", "Clients", "Median", "99% within", "Memory after a tenth", "After all"], [row], 0)
