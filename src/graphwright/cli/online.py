"""The commands that ask a run about single nodes."""

import json
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from graphwright import TableOptions
from graphwright.base.files import check_page_path
from graphwright.cli import flags
from graphwright.cli.running import import_library, load_graph
from graphwright.cli.terminal import printable, say, show, table
from graphwright.online.access import HOST, PORT, TOKEN_VARIABLE, check_serving
from graphwright.report import explanation_phrases as phrases

app = typer.Typer()

_SHOWN = 5


@app.command()
@flags.with_table_flags
def explain(
    run: flags.RunFolder,
    graph: flags.GraphName = None,
    *,
    node: Annotated[str, Option(metavar="ID", help="The node to explain.")],
    at: Annotated[str | None, Option(metavar="TIME", help="Explain it as it was known at this time.")] = None,
    outcome: Annotated[
        str | None, Option(metavar="LABEL", help="The class or label to explain. By default, the predicted one.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="An HTML page to write, with the neighbours drawn.")
    ] = None,
    fresh_labels: flags.FreshLabels = False,
    nodes: flags.Nodes = None,
    edges: flags.Edges = None,
    jobs: flags.Jobs = None,
    memory_limit: flags.MemoryLimit = None,
    overwrite: flags.Overwrite = False,
    as_json: flags.AsJson = False,
    options: TableOptions,
) -> None:
    """Show the columns and the neighbours that moved one node's prediction most."""
    if out is not None:
        check_page_path(out, overwrite)
    scorer = _scorer(run, graph, nodes, edges, options, jobs, memory_limit, fresh_labels)
    with _warnings_said():
        explanation = scorer.explain(node, at=at, outcome=outcome)
    if as_json:
        print(json.dumps(explanation.to_json(), indent=1))
    else:
        show(_explained(explanation.to_json()))
    if out is not None:
        explanation.save(out)
        say(f"Wrote {out}.")


@app.command()
@flags.with_table_flags
def serve(
    run: flags.RunFolder,
    graph: flags.GraphName = None,
    *,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="With 0, any free one.")] = PORT,
    host: Annotated[
        str, Option(metavar="ADDRESS", help=f"One that other machines can reach needs a token in {TOKEN_VARIABLE}.")
    ] = HOST,
    fresh_labels: flags.FreshLabels = False,
    nodes: flags.Nodes = None,
    edges: flags.Edges = None,
    jobs: flags.Jobs = None,
    memory_limit: flags.MemoryLimit = None,
    options: TableOptions,
) -> None:
    """Predict and explain a graph's nodes over HTTP."""
    token = os.environ.get(TOKEN_VARIABLE) or None
    check_serving(host, token)
    scorer = _scorer(run, graph, nodes, edges, options, jobs, memory_limit, fresh_labels)
    with suppress(KeyboardInterrupt):
        scorer.serve(host=host, port=port, token=token, log=say)


def _scorer(
    run: Path,
    graph: str | None,
    nodes: Path | None,
    edges: Path | None,
    options: TableOptions,
    jobs: int | None,
    memory_limit: str | None,
    fresh_labels: bool,
) -> Any:
    import_library()
    from graphwright.estimator import NodeEstimator

    model = NodeEstimator.load(run, jobs=jobs, memory_limit=memory_limit)
    loaded = load_graph(graph, nodes, edges, options, model.reading_)
    with _warnings_said():
        return model.scorer(loaded, fresh_labels=fresh_labels)


@contextmanager
def _warnings_said() -> Iterator[None]:
    with warnings.catch_warnings(record=True) as raised:
        yield
    for warning in raised:
        say(f"Warning: {warning.message}")


def _explained(explanation: dict[str, Any]) -> str:
    lines = [printable(phrases.headline(explanation)), printable(phrases.meaning(explanation))]
    features = [(*phrases.feature(x), phrases.effect(x)) for x in phrases.felt(explanation["features"])[:_SHOWN]]
    neighbours = [(*phrases.neighbour(x), phrases.effect(x)) for x in phrases.felt(explanation["neighbours"])[:_SHOWN]]
    for header, rows in ((("Feature", "Value", "Effect"), features), (("Neighbour", "Links", "Effect"), neighbours)):
        lines += ["", *(table([header, *rows]) if rows else [f"  No single {header[0].lower()} moves it."])]
    return "\n".join([*lines, *([""] if explanation["notes"] else []), *explanation["notes"]])
