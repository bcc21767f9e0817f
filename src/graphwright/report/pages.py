"""The pages of one model, of its evaluation on later labels, and of a federation."""

from collections.abc import Mapping
from functools import cache, partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import jinja2

from graphwright.base.records import from_json
from graphwright.base.wording import counted
from graphwright.models.pipeline import Pipeline
from graphwright.report import figures, phrases
from graphwright.search.trial import Trial
from graphwright.targets.intervals import FEW
from graphwright.targets.metrics import RANKING

_MOST_LISTED = 25


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("graphwright.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals.update(
        phrases=phrases,
        headings=figures.headings,
        scatter=figures.scatter,
        histogram=figures.histogram,
        counted=counted,
        few=FEW,
        ranking=RANKING,
        size=(figures.WIDTH, figures.HEIGHT),
    )
    environment.filters.update(percent=phrases.percent, amount=phrases.amount, count="{:,}".format)
    return environment


def _render(name: str, result: Mapping[str, Any], **context: Any) -> bytes:
    metric = result["metric"]
    wording: dict[str, Any] = {
        "metric_name": phrases.METRIC_NAMES[metric],
        "shown": partial(phrases.shown_score, metric),
    }
    wording["shown_signed"] = lambda score: phrases.shown_score(metric, phrases.signed(metric, score))
    page = (
        templates()
        .get_template(name)
        .render(result=result, metric=metric, task=result.get("task", "classification"), **wording, **context)
    )
    return page.encode(errors="replace")  # a reply that was cut off may end in half a character


def model_page(
    result: Mapping[str, Any], search: Mapping[str, Any], insights: Mapping[str, Any] | None, model: Pipeline
) -> bytes:
    trials = [from_json(Trial, trial, "the saved") for trial in search["trials"]]
    ends = accumulate(trial.seconds for trial in trials)
    points = [
        (x.finished or end, x.validation_score.score) for x, end in zip(trials, ends, strict=True) if x.validation_score
    ]
    weights = {x["trial"]: x["weight"] for x in result["members"]} if result["method"] == "auto" else {}
    ranked = sorted(trials, key=lambda trial: trial.validation_score or (), reverse=True)
    return _render(
        "model.html",
        result,
        insights=insights,
        label=model.schema.label,
        members=len(weights) or len(result.get("members") or model.members),  # a trial's folds count as one
        boxes=figures.boxes(model.members[0].predictor.architecture),
        chart=figures.progress(points),
        trials=len(trials),
        leaderboard=[x for k, x in enumerate(ranked) if k < _MOST_LISTED or x.number in weights],
        weights=weights,
        supernets=[figures.operator_weights(found) for found in search.get("searches", ())],
        transcript=search.get("transcript", ()),
    )


def evaluation_page(result: Mapping[str, Any], evaluated: Mapping[str, Any]) -> bytes:
    return _render("evaluation.html", result, evaluated=evaluated, insights=None)


def is_evaluation_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b"<title>Graphwright: evaluation</title>" in file.read(1000)


def federation_page(result: Mapping[str, Any], search: Mapping[str, Any]) -> bytes:
    candidates = search["candidates"]
    ends = accumulate(entry["seconds"] for entry in candidates)
    scored = [(end, entry) for entry, end in zip(candidates, ends, strict=True) if entry["score"] is not None]
    return _render(
        "federation.html",
        result,
        part="test" if result["scores"]["test"] else "validation",
        is_private=result.get("privacy", {}).get("epsilon") is not None,
        weighed=any(site.get("local_weight") is not None for site in result["sites"].values()),
        classes=list(dict.fromkeys(name for site in result["sites"].values() for name in site.get("classes", ()))),
        chart=figures.progress([(end, entry["score"]) for end, entry in scored]),
        leaderboard=sorted((entry for _, entry in scored), key=lambda entry: -entry["score"])[:_MOST_LISTED],
        finalists=search["finalists"],
        transcript=search["transcript"],
    )
