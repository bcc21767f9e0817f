"""The commands: thin layers over the estimators."""

import json
import time
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import graphwright
from graphwright import InputError, TableOptions
from graphwright.base.files import write_atomically
from graphwright.cli import federation, flags, online, summaries
from graphwright.cli.inspection import inspected
from graphwright.cli.running import import_library, load_graph, run_estimator
from graphwright.cli.terminal import say, show
from graphwright.cli.warming import compile_kernels

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_DEMO_SECONDS = 40


def _print_version(wanted: bool) -> None:
    if wanted:
        show(f"graphwright {graphwright.__version__}")
        raise typer.Exit


@app.callback()
def _graphwright(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Predict from graphs and linked tables: design, train and explain the model."""


@app.command()
def demo(
    out: Annotated[Path | None, Option(metavar="DIR", help="By default a new folder under runs/.")] = None,
) -> None:
    """Generate synthetic dated payments with rare fraud, as three CSV files, and fit them."""
    import_library()
    from graphwright import NodeClassifier
    from graphwright.readers.synthetic_payments import dated_payments

    if out is None:
        out = next(path for k in range(1, 10**6) if not (path := Path("runs/demo" + f"-{k}" * (k > 1))).exists())
    elif out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} is not empty.\nChoose a new folder for --out.")
    for name, rows in zip(("nodes.csv", "edges.csv", "labels.csv"), dated_payments(), strict=True):
        write_atomically(out / "data" / name, rows.to_csv(index=False).encode())
    warm_up()  # on a slow machine, compiling would take all of the demo's time
    started = time.monotonic()
    say(f"Wrote dated payments to {out / 'data'}. The accounts and their fraud are made up. Now running:")
    say(f"  graphwright fit {out / 'data'} --time time --out {out / 'run'} --time-limit {_DEMO_SECONDS}\n")
    load = partial(load_graph, str(out / "data"), None, None, TableOptions(time=["time"]))
    estimator = NodeClassifier(time_limit=_DEMO_SECONDS)
    run_estimator(estimator, load, None, out / "run", False, False, started, summaries.fitted)


@app.command()
@flags.with_table_flags
def inspect(
    graph: flags.GraphName = None,
    *,
    nodes: flags.Nodes = None,
    edges: flags.Edges = None,
    as_json: flags.AsJson = False,
    options: TableOptions,
) -> None:
    """Describe a graph: its size, columns, labels and homophily."""
    figures = graphwright.describe(load_graph(graph, nodes, edges, options))
    if as_json:
        print(json.dumps(figures, indent=1))
    else:
        show(inspected(figures))


@app.command()
@flags.with_table_flags
def fit(
    graph: flags.GraphName = None,
    *,
    out: flags.Out,
    method: Annotated[
        str | None,
        Option(metavar="NAME", help="auto (the default), autoheg, one of its baselines, or a fixed model such as gcn."),
    ] = None,
    time_limit: flags.TimeLimit = None,
    split: flags.SplitText = None,
    metric: flags.MetricName = None,
    changes: flags.Changes = None,
    architecture: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Train a run's architecture.json, or with its folder all its members, and search nothing.",
        ),
    ] = None,
    llm: flags.Llm = None,
    nodes: flags.Nodes = None,
    edges: flags.Edges = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = None,
    device: flags.Device = "auto",
    memory_limit: flags.MemoryLimit = None,
    cluster: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="A Dask scheduler whose workers run the trials.", rich_help_panel="Running"),
    ] = None,
    resume: flags.Resume = False,
    overwrite: flags.Overwrite = False,
    as_json: flags.AsJson = False,
    options: TableOptions,
) -> None:
    """Find and train a model for a graph, and predict every node."""
    started = time.monotonic()
    import_library()
    from graphwright.estimator import NodeEstimator

    estimator = NodeEstimator(
        method,
        time_limit=time_limit,
        metric=metric,
        seed=seed,
        jobs=jobs,
        device=device,
        settings=flags.parse_changes(changes),
        architecture=architecture,
        llm=llm,
        memory_limit=memory_limit,
        cluster=cluster,
    )
    summarise = None if as_json else summaries.fitted
    load = partial(load_graph, graph, nodes, edges, options)
    run_estimator(estimator, load, split, out, resume, overwrite, started, summarise)


@app.command()
@flags.with_table_flags
def predict(
    run: flags.RunFolder,
    graph: flags.GraphName = None,
    *,
    out: Annotated[Path, Option(metavar="FILE", help="The CSV, Parquet or xlsx file to write.")],
    rows: Annotated[
        Path | None, Option(metavar="FILE", help="The ids to predict, with their times if the model's labels had any.")
    ] = None,
    at: Annotated[str | None, Option(metavar="TIME", help="Predict every node as it was known at this time.")] = None,
    fresh_labels: flags.FreshLabels = False,
    top: Annotated[int | None, Option(metavar="K", help="Give the rarer of two classes to the K likeliest.")] = None,
    precision: Annotated[
        float | None, Option(metavar="SHARE", help="Give it from the threshold that has this precision on validation.")
    ] = None,
    nodes: flags.Nodes = None,
    edges: flags.Edges = None,
    jobs: flags.Jobs = None,
    memory_limit: flags.MemoryLimit = None,
    overwrite: flags.Overwrite = False,
    options: TableOptions,
) -> None:
    """Predict the nodes of a new or grown graph. Without one, copy the run's own predictions."""
    import_library()
    from graphwright.estimator import NodeEstimator

    model = NodeEstimator.load(run, jobs=jobs, memory_limit=memory_limit)
    load = partial(load_graph, graph, nodes, edges, options, model.reading_) if graph or nodes or edges else None
    model.save_predictions(
        out,
        load,
        rows=rows,
        at=at,
        fresh_labels=fresh_labels,
        top=top,
        precision=precision,
        overwrite=overwrite,
        log=say,
    )
    say(f"Wrote {out}.")


@app.command()
@flags.with_table_flags
def evaluate(
    run: flags.RunFolder,
    graph: flags.GraphName = None,
    *,
    out: Annotated[Path | None, Option(metavar="FILE", help="An HTML page to write.")] = None,
    rows: Annotated[Path | None, Option(metavar="FILE", help="The ids to score, with any times.")] = None,
    fresh_labels: Annotated[
        bool, Option("--fresh-labels", help="Read as input the labels of GRAPH that are not scored.")
    ] = False,
    new_nodes: Annotated[
        bool, Option("--new-nodes", help="The ids name other nodes than in training, so score every label.")
    ] = False,
    nodes: flags.Nodes = None,
    edges: flags.Edges = None,
    jobs: flags.Jobs = None,
    memory_limit: flags.MemoryLimit = None,
    overwrite: flags.Overwrite = False,
    as_json: flags.AsJson = False,
    options: TableOptions,
) -> None:
    """Score a model on labels that it has not seen, beside its score at training."""
    import_library()
    from graphwright.estimator import NodeEstimator

    model = NodeEstimator.load(run, jobs=jobs, memory_limit=memory_limit)
    load = partial(load_graph, graph, nodes, edges, options, model.reading_)
    figures = model.evaluate(
        load, rows=rows, fresh_labels=fresh_labels, new_nodes=new_nodes, out=out, overwrite=overwrite
    )
    if as_json:
        print(json.dumps(figures, indent=1))
    else:
        show(summaries.evaluated(figures))
    if out:
        say(f"Wrote {out}.")


@app.command()
def report(run: Annotated[Path, Argument(metavar="RUN", help="A run folder.")]) -> None:
    """Write a run's report.html anew, and print where it is."""
    show(str(graphwright.write_report(run)))


@app.command()
def warm_up() -> None:
    """Compile the kernels now, so that the first fit spends none of its time limit on them."""
    import_library()
    from graphwright.readers.synthetic import planted_classes
    from graphwright.readers.synthetic_payments import dated_payments

    compile_kernels(planted_classes, dated_payments)


app.add_typer(online.app)
app.add_typer(federation.app)
