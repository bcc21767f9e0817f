"""Scoring a fitted model on the labels of a graph that it has not seen."""

import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from graphwright.base.errors import InputError
from graphwright.base.wording import counted
from graphwright.evaluation.scoring import Evaluation
from graphwright.graph.example_rows import ExampleRows
from graphwright.graph.graph import Graph
from graphwright.graph.splits import Split
from graphwright.models.pipeline import Predicted
from graphwright.readers.rows import read_rows, times_of_run
from graphwright.report.pages import evaluation_page
from graphwright.runs.prediction_tables import GAP, SPLIT, WHOLE_SPLIT, as_frame
from graphwright.runs.requests import Asked, labelled_examples, request_of, unknown_classes
from graphwright.runs.run import Run, predict_within
from graphwright.tables.files import TableSource
from graphwright.tables.grid import INDEX
from graphwright.tables.schema import Schema
from graphwright.targets.metrics import METRICS, METRICS_OF_TASKS


class Evaluated(NamedTuple):
    """What `evaluate` returns, and the same figures in the form of a run's result, for its page."""

    figures: dict[str, Any]
    result: dict[str, Any]

    def page(self) -> bytes:
        return evaluation_page(self.result, self.figures)


def evaluate(
    run: Run, graph: Graph, rows: TableSource | None, fresh_labels: bool, new_nodes: bool, memory_limit: int | None
) -> Evaluated:
    started = time.monotonic()
    graph, examples = labelled_examples(run.model, graph)
    asked = examples.graph.labelled & (True if rows is None else _among(examples, read_rows(graph, rows)))
    seen, last_seen = (np.zeros(len(asked), bool), -np.inf) if new_nodes else _seen(run, graph, examples)
    index = np.flatnonzero(asked & ~seen)
    if not len(index):
        raise InputError(_why_none(int(asked.sum())))
    if new_nodes:  # so that no label or position is found under a coinciding id
        graph = replace(graph, ids=np.array([f"new node {name}" for name in graph.ids], object))
    unscored = np.setdiff1d(np.arange(len(asked)), index) if fresh_labels else None
    request = request_of(run, graph, Asked(readable=unscored), is_scored=True)
    model, values = predict_within(memory_limit, run.model, request.inputs)

    target, metric = model.target.covering(examples.graph), METRICS[run.result.metric]
    encoded = target.encode(examples.graph)
    learnable = target.learnable(encoded.take(index)).nodes
    if not len(learnable):
        raise InputError("the model has learned none of these labels' classes.\nCheck --label, and their spelling.")
    timed = examples if examples.written is not None else None
    evaluation = Evaluation(encoded, Split(learnable, index[:0], index), metric, timed)
    result = evaluation.result(Predicted(replace(model, target=target), values), "evaluation", run.result.architecture)
    warnings = [*graph.warnings, *request.warnings, *unknown_classes(model, examples.graph, index)]
    warnings += [] if new_nodes else _doubts(run, graph, examples, int((examples.times[index] < last_seen).sum()))
    if fresh_labels and rows is None:
        warnings.append(
            "Every unseen label is scored, so none is left for --fresh-labels to read. Score some of them with --rows."
        )
    warnings = list(dict.fromkeys(warnings))
    result = replace(
        result,
        baselines={"majority": evaluation.baseline_scores(target)},
        warnings=warnings,
        notes=target.notes_on_scoring(encoded.y[index]),
        seconds={"total": time.monotonic() - started},
    )
    content, then = result.to_json(), run.result.details
    others = (other for other in METRICS_OF_TASKS[target.task] if other != metric)
    intervals = {other.name: target.interval(other, encoded.y[index], values[index]) for other in others}
    intervals[metric.name] = content["details"]["interval"]
    figures = {
        **{key: content[key] for key in ("task", "metric", "positive_class", "details", "warnings", "notes")},
        "scores": content["scores"]["test"] or {},
        "intervals": {name: ends for name, ends in intervals.items() if ends},
        "majority": content["baselines"]["majority"]["test"] or {},
        "scored": len(index),
        "left_out": int((asked & seen).sum()),
        "period": evaluation.period(index) if timed else None,
        "at_training": then and {"scores": run.result.scores[then.on], "interval": then.interval},
    }
    return Evaluated(figures, content)


def _doubts(run: Run, graph: Graph, examples: ExampleRows, earlier: int) -> list[str]:
    """Say why the model may have seen some scored labels after all. ``earlier`` counts those before its last."""
    doubts = []
    if earlier:
        doubts.append(
            f"The model learned from labels later than {counted(earlier, 'scored example')}, so this score may not "
            "hold for the future. If their times have only moved, as by a time zone, it has seen these labels."
        )
    if examples.written is None and _has_no_ids(graph):
        doubts.append(
            "The table has no ids, so the labels that the model has seen are found by their row numbers. "
            "If the rows have moved since training, this score is wrong."
        )
    if run.result.site is not None and WHOLE_SPLIT not in run.extras:
        doubts.append("Only this site's seen labels are left out. Any that another site trained on flatter the score.")
    return doubts


def _among(examples: ExampleRows, chosen: ExampleRows) -> np.ndarray:
    pairs = [pd.MultiIndex.from_arrays([x.nodes, x.times]) for x in (examples, chosen)]
    return np.asarray(pairs[0].isin(pairs[1]))


def _seen(run: Run, graph: Graph, examples: ExampleRows) -> tuple[np.ndarray, float]:
    """Mark the examples whose labels trained the model or guided its choices, and give the last time of any such."""
    if SPLIT not in run.extras:
        raise InputError(
            f"the run's {SPLIT} is missing or was changed, so the labels that the model has seen are not known.\n"
            "Put it back or, if this graph has none of the training nodes, pass --new-nodes."
        )
    table = as_frame(run.extras.get(WHOLE_SPLIT, run.extras[SPLIT]), "classification")
    table = table[table["split"].isin(["train", "validation", *["test", GAP] * run.result.refitted])]
    ids = pd.Index(examples.graph.ids).astype(str)
    if examples.written is None or table.empty:
        return np.asarray(ids.isin(table["id"])), -np.inf
    times = times_of_run(graph, run.model.schema, table["time"], SPLIT).values
    if graph.timed_labels is not None:
        seen = pd.MultiIndex.from_arrays([ids, examples.times]).isin(pd.MultiIndex.from_arrays([table["id"], times]))
    else:  # events, whose row numbers change from one export to the next
        seen = np.isin(examples.times, times) if _has_no_ids(graph) else ids.isin(table["id"])
    return np.asarray(seen), float(times.max())


def _has_no_ids(graph: Graph) -> bool:
    schema = Schema.of(graph.reading)
    return schema.table in schema.tables and schema.tables[schema.table].key in (None, INDEX)


def _why_none(labelled: int) -> str:
    if not labelled:
        return "no label is there to score.\nCheck --label, --labels and any --rows."
    return (
        f"the model has seen all {counted(labelled, 'labelled example')} here, and a score on those would flatter it.\n"
        "Give it labels of other nodes, or of later times. If these ids name other nodes than in training, "
        "as row numbers may, pass --new-nodes."
    )
