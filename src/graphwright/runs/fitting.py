"""One graph, from its labels to a scored model."""

from dataclasses import replace
from functools import partial

import numpy as np

from graphwright.data.encoding import Encoder, giveaways
from graphwright.data.graph import Graph
from graphwright.data.splits import Split, make_split
from graphwright.data.wording import listed, quoted
from graphwright.errors import InputError
from graphwright.nn.inputs import Inputs
from graphwright.nn.parameters import derive_seed
from graphwright.records import to_json
from graphwright.runs.run import Run
from graphwright.runs.session import Options, Session, SplitSpec, device_named, split_text
from graphwright.search.methods import Method
from graphwright.search.trials import Trial, Trials
from graphwright.training.control import Control
from graphwright.training.decision import choose_decision
from graphwright.training.loop import train
from graphwright.training.metrics import RANKING, default_metric
from graphwright.training.model import Member, Model, blend, network_with
from graphwright.training.scoring import assess
from graphwright.training.task import Labelled, Task

_SEARCH_SHARE, _SEARCH_SHARE_BEFORE_REFIT = 0.95, 0.8  # of the time
_WITHOUT_VALIDATION = 0.7  # the cost of an epoch of the refit, against a trial's


def check_labels(graph: Graph, split: Split) -> None:
    """Refuse labels from which nothing can be learned or chosen."""
    if not (graph.labels >= 0).any():
        raise InputError(
            "no node has a label.\nName the column to predict with --label, and fill it in for some nodes."
        )
    trained = np.unique(graph.labels[split.train])
    if len(trained) < 2:
        found = f"only one class, {quoted(graph.classes[trained[0]])}" if len(trained) else "no labels"
        raise InputError(
            f"the training nodes have {found}.\nLabel nodes of at least two classes, or check --label and --split."
        )
    if not len(split.validation):
        raise InputError(
            "no labelled node is left for validation.\nLabel more nodes, or give validation a share in --split."
        )


def fit(graph: Graph, split_spec: SplitSpec, method: Method, options: Options, session: Session) -> Run:
    split_spec = split_text(split_spec)
    split, device = make_split(graph, split_spec, options.seed), device_named(options.device)
    check_labels(graph, split)
    known = np.union1d(split.train, split.validation)
    learned, counts = np.unique(graph.labels[known], return_counts=True)
    metric = options.metric or default_metric(counts)
    if metric in RANKING and len(np.unique(graph.labels[split.validation])) < 2:
        if options.metric:
            raise InputError(f"{metric} needs two classes among the validation nodes.\nChange --split or --metric.")
        metric = "accuracy"

    encoder = Encoder.fit(graph, [split.column])
    session.tell_guesses(encoder)
    warnings = giveaways(graph, known, [split.column])
    if split_spec is None and graph.splits:
        warnings.append("The graph came with a split, which was not used. Pass --split 0 to use it.")
    for warning in warnings:
        session.tell(f"Warning: {warning}")
    labels = np.searchsorted(learned, graph.labels)
    training, validation = (Labelled.of(rows, labels, device) for rows in (split.train, split.validation))
    task = Task(Inputs(encoder.transform(graph), graph.edges, graph.ids), len(learned), training, validation, metric)

    def work(control: Control) -> Run:
        trials = Trials(task, options.seed, control)
        search = method.run(
            trials, encoder, control.share(_SEARCH_SHARE_BEFORE_REFIT if split_spec is None else _SEARCH_SHARE)
        )
        best = trials.best
        if best is None or trials.weights is None:
            raise InputError(
                "every trial diverged.\nLower the rate with --set learning_rate=0.001, and pass --overwrite."
            )
        members = (Member(1.0, network_with(best.architecture, trials.weights), best.training),)
        likely = blend(members, task.inputs)
        decision = choose_decision(metric, counts, labels[split.validation], likely[split.validation])
        model = Model(encoder, graph.classes, tuple(learned.tolist()), members, decision, graph.reading)

        # Every choice is made. Only now do the test labels come in.
        with control.timed("scoring"):
            probabilities = model.probabilities(task.inputs)
            assessment = assess(model, probabilities, graph.labels, split, metric)
        refitted = None
        if split_spec is None:
            with control.timed("refit"):
                everything = Labelled.of(np.union1d(known, split.test), labels, device)
                refitted = _refit(trials, best, task.trained_on(everything), control)
        if refitted:
            model = replace(model, members=(refitted,))
            probabilities = model.probabilities(task.inputs)
        scored = split.test if len(split.test) else split.validation
        if untested := [graph.classes[k] for k in np.setdiff1d(learned, graph.labels[scored])]:
            control.notes.append(
                f"The score says nothing of these classes, as no scored node has them: {listed(untested)}."
            )
        result = {
            "method": method.name,
            **assessment,
            "architecture": str(best.architecture),
            "refitted": refitted is not None,
            "warnings": warnings,
            "loading_notes": list(graph.notes),
        }
        return Run.of(model, graph, split, probabilities, result, {"trials": [*map(to_json, trials.done)], **search})

    request = {
        "data": graph.fingerprint(),
        "method": method.name,
        "split": split_spec,
        "llm": method.llm,
        "architecture": method.architecture and to_json(method.architecture),
        **to_json(method.settings),
    }
    return session.run(options, request, work, Run.load)


def _refit(trials: Trials, best: Trial, task: Task, control: Control) -> Member | None:
    """Train the best trial's network on every label, for as many epochs as did best on validation."""
    seed = derive_seed(trials.seed, best.stage, best.number)
    network, training = trials.network(best.architecture, seed), replace(best.training, epochs=best.best_epoch)
    afresh = control.remaining > best.seconds / best.epochs * best.best_epoch * _WITHOUT_VALIDATION
    if not afresh:
        network.load_state_dict(trials.weights or {})
        training = replace(training, epochs=max(1, best.best_epoch // 4), learning_rate=training.learning_rate / 5)
    why = "was interrupted" if control.interrupt.is_set() else "ran out of time"
    if not control.expired:
        share = control if afresh else control.share(0.6)
        outcome = train(network, task, training, seed, share, partial(control.report, "refit"))
        if outcome.status == "diverged":
            why = "diverged"
        elif outcome.weights is not None and (outcome.status == "done" or not afresh):
            if not afresh:
                control.shortened("the refit: it went on from the scored weights, and did not start anew")
            return Member(1.0, network_with(best.architecture, outcome.weights), best.training)
    control.notes.append(f"The refit on every label {why}, so the saved model is the one that was scored.")
    return None
