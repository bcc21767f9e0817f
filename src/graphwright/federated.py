"""The estimators for a federation."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Literal, Self, TypeVar, cast

import numpy as np
import pandas as pd
from pydantic import Field

from graphwright.base.errors import InputError
from graphwright.base.parameters import Parameters
from graphwright.base.records import from_json, record, to_json, with_settings
from graphwright.base.site_names import check_site_names
from graphwright.classifier import NodeClassifier
from graphwright.estimator import NodeEstimator, PathLike, loaded_from, ranked, warn_of
from graphwright.federation.partitions import Partition, as_known, partition
from graphwright.federation.protection import Protection
from graphwright.federation.remote import RemoteSites
from graphwright.federation.secure.groups import check_size
from graphwright.federation.settings import FederationSettings
from graphwright.graph.example_rows import ExampleRows, examples_of
from graphwright.graph.example_splits import split_by_id, split_examples, with_some_validation
from graphwright.graph.fingerprint import fingerprint
from graphwright.graph.graph import Graph
from graphwright.graph.splits import Split
from graphwright.readers.arrays import check_graph
from graphwright.regressor import NodeRegressor
from graphwright.runs.federating import FederatedRun
from graphwright.runs.folder import FORMAT, claimed, write_folder
from graphwright.runs.leading import lead
from graphwright.runs.one_process import Labelling, federate
from graphwright.runs.session import Session, SplitSpec, split_text
from graphwright.runtime.context import Progress
from graphwright.search.asking import Asker
from graphwright.search.controllers import connect
from graphwright.search.options import Options
from graphwright.tables.options import TaskName
from graphwright.targets.agreement import for_task

_MOST_SITES = 100

Sites = Graph | Sequence[Graph] | Mapping[str, Graph] | RemoteSites

E = TypeVar("E", bound=NodeEstimator)


@record
class _Layout:
    controller: Literal["llm", "random", "evolution", "rl"]
    clients: Annotated[int, Field(ge=1, le=_MOST_SITES)] | None
    partition: Partition | None


def _restricted(split: Split, rows: np.ndarray) -> Split:
    train, validation, test = (np.flatnonzero(np.isin(rows, x)) for x in (split.train, split.validation, split.test))
    return replace(split, train=train, validation=validation, test=test)


class FederatedEstimator(Parameters, Generic[E]):
    """Designs and trains networks across sites, and gives each an ensemble of those and its own. No rows leave a site.

    Args:
        controller: ``evolution``, ``random``, ``rl`` or ``llm``. By default ``llm`` with one, else ``evolution``.
        llm: A model on the server that the ``openai`` client is set up for, or ``hf:NAME`` to run one in process.
        clients: The number of sites to cut one graph into; 3 by default.
        partition: How to cut it: ``louvain`` (the default), ``metis`` or ``dirichlet``.
        secure: Whether the coordinator learns only sums over three sites or more.
        epsilon: Each site's budget of differential privacy for a node, its label and its edges. It implies ``secure``.
        delta: Goes with ``epsilon``; one in a million by default.

    The other arguments are those of `NodeEstimator`. The time limit covers the baselines too.
    """

    _AT_A_SITE: ClassVar[type[NodeEstimator]] = NodeEstimator
    _TASK: ClassVar[TaskName | None] = None  # for which labels are read, whatever they were loaded as

    def __init__(
        self,
        controller: str | None = None,
        *,
        llm: str | None = None,
        clients: int | None = None,
        partition: str | None = None,
        time_limit: float | None = None,
        metric: str | None = None,
        seed: int = 0,
        jobs: int | None = None,
        device: str = "auto",
        settings: Mapping[str, Any] | None = None,
        memory_limit: float | str | None = None,
        secure: bool = False,
        epsilon: float | None = None,
        delta: float | None = None,
    ) -> None:
        self._remember(locals())
        choices = {"time_limit": time_limit, "metric": metric, "seed": seed, "jobs": jobs, "device": device}
        self._options = from_json(Options, {**choices, "memory_limit": memory_limit}, "the option")
        self._defaulted = controller is None and llm is None
        layout = {
            "controller": controller or ("llm" if llm else "evolution"),
            "clients": clients,
            "partition": partition,
        }
        self._layout, self._llm = from_json(_Layout, layout, "the option"), llm
        if (self._layout.controller == "llm") != (llm is not None):
            raise InputError("--controller llm and --llm MODEL go together. Pass both, or neither.")
        self._protection = Protection.of(secure, epsilon, delta)
        self._settings = self._protection.suited(with_settings(FederationSettings(), settings or {}))
        self._notes = self._protection.notes_on([*(settings or {}), *["controller"] * (not self._defaulted)])
        if "beta" in (settings or {}) and partition != "dirichlet":
            raise InputError("the setting beta belongs to the Dirichlet partition.\nPass --partition dirichlet.")
        self._fitted: FederatedRun | None = None

    def fit(
        self,
        graphs: Sites | Callable[[], Sites],
        split: SplitSpec = None,
        *,
        out: PathLike | None = None,
        resume: bool = False,
        overwrite: bool = False,
        progress: Progress | None = None,
        log: Callable[[str], None] | None = None,
        started: float | None = None,
    ) -> Self:
        """Search and train, on one graph to be cut into sites or on one graph per site, by name if you like.

        For sites on other machines, pass what `consortium.connect` returns. The other arguments are those of
        `NodeEstimator.fit`.
        """
        session = Session.of(out, resume, overwrite, progress, log, started)
        self._fitted = self._federate(loaded_from(graphs), split, session)
        if log is None:
            warn_of(self.result_)
        return self

    def _federate(self, graphs: Sites, split: SplitSpec, session: Session) -> FederatedRun:
        split = split_text(split)
        settings, options, protection = self._settings, self._options, self._protection
        request = {"format": FORMAT, **to_json(self._layout), "llm": self._llm, "split": split, **to_json(settings)}
        request |= protection.request
        for note in self._notes:
            session.tell(note)
        if isinstance(graphs, RemoteSites):
            if "fedsage" in settings.baselines:
                raise InputError(
                    "the baseline fedsage passes features of single nodes between sites, so it runs in one process "
                    "only.\nLeave it out of --set baselines."
                )
            request["sites"] = graphs.lines.sites
            if task := graphs.task or self._TASK:
                self._check_task(task)
                graphs, request["task"] = replace(graphs, task=task), task
            asker = self._asker(session)
            return lead(graphs, split, settings, asker, options, session, request, self._check_task, protection)
        if isinstance(graphs, Graph):
            began = time.monotonic()
            sites, whole = self._cut(graphs, split)
            session = replace(session, spent={"partition": time.monotonic() - began})
        else:
            sites, whole = self._named(graphs, split), None
        if protection.secure:
            check_size(len(sites))
        request["data"] = {name: fingerprint(graph) for name, (graph, _) in sites.items()}
        return federate(
            sites, whole, split is None, settings, self._asker(session), options, session, request, protection
        )

    @classmethod
    def _check_task(cls, task: TaskName) -> None:
        if task not in cls._AT_A_SITE._TASKS:
            other = "FederatedRegressor" if task == "regression" else "FederatedClassifier"
            raise InputError(f"the task is {task}, which a {cls.__name__} does not serve.\nUse a {other}.")

    def _task_of(self, graphs: Sequence[Graph]) -> TaskName:
        """A small site's numbers or sets may have loaded as classes, so any other task outweighs those."""
        telling = [graph for graph in graphs if graph.labelled.any()] or graphs
        task = self._TASK or next((x.task for x in telling if x.task != "classification"), "classification")
        self._check_task(task)
        return task

    def _asker(self, session: Session) -> Asker:
        seed = self._options.seed
        if self._protection.privacy:  # nothing is searched for
            return Asker("random", None, seed)
        if self._defaulted:
            session.tell("No --llm was named, so the controller is evolution.")
        return Asker(self._layout.controller, connect(self._llm, seed=seed) if self._llm else None, seed)

    def _split(self, examples: ExampleRows, spec: SplitSpec) -> Split:
        split = split_by_id if self._protection.privacy else split_examples
        return split(examples, split_text(spec), self._options.seed)

    def _cut(self, graph: Graph, spec: SplitSpec) -> tuple[dict[str, Labelling], Labelling]:
        seed, layout = self._options.seed, self._layout
        check_graph(graph)
        graph = for_task(graph, self._task_of([graph]))
        examples = examples_of(graph)
        split = self._split(examples, spec)
        if not self._protection.privacy:  # with which each site draws its own in the end
            split = with_some_validation(examples, split, seed)
        known = as_known(graph, examples.times[split.train_and_validation].max(initial=-np.inf))
        parts = partition(known, layout.clients or 3, layout.partition or "louvain", self._settings.beta, seed)
        sites = {}
        for k, nodes in enumerate(parts, 1):
            if not len(rows := np.flatnonzero(np.isin(examples.nodes, nodes))):
                raise InputError(f"site {k} would have no example.\nLower --clients, or pass --partition dirichlet.")
            sites[str(k)] = graph.subgraph(nodes), _restricted(split, rows)
        return sites, (graph, split)

    def _named(self, graphs: Sequence[Graph] | Mapping[str, Graph], spec: SplitSpec) -> dict[str, Labelling]:
        if self._layout.clients or self._layout.partition:
            raise InputError("--clients and --partition cut one graph into sites.\nLeave them out, or give one GRAPH.")
        if not isinstance(graphs, Mapping | list | tuple):
            check_graph(graphs)
        named = dict(graphs) if isinstance(graphs, Mapping) else {str(k): graph for k, graph in enumerate(graphs, 1)}
        if not 1 <= len(named) <= _MOST_SITES:
            raise InputError(f"a federation has 1 to {_MOST_SITES} sites, not {len(named)}.\nGive one graph for each.")
        check_site_names(named)
        for graph in named.values():
            check_graph(graph)
        sites, task = {}, self._task_of([*named.values()])
        for name, loaded in named.items():
            try:
                graph = for_task(loaded, task)
                sites[name] = graph, self._split(examples_of(graph), spec)
            except InputError as error:
                raise InputError(f"site {name}: {error}") from error
        if self._protection.privacy or any(len(split.validation) for _, split in sites.values()):
            return sites
        return {
            name: (graph, with_some_validation(examples_of(graph), split, self._options.seed))
            for name, (graph, split) in sites.items()
        }

    def leaderboard(self) -> pd.DataFrame:
        """Return every candidate with its pooled validation score and its cost, best first."""
        shown = ("architectures", "score", "loss", "seconds", "status", "iteration", "origin")
        return ranked(
            [{name: entry[name] for name in shown} for entry in self._run.search["candidates"]], self._run.result.metric
        )

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a run folder, with one for each site under ``sites/``."""
        files = self._run.files()
        with claimed(Path(path), overwrite):
            write_folder(Path(path), files)

    @classmethod
    def load(cls, path: PathLike, *, jobs: int | None = None, memory_limit: float | str | None = None) -> Self:
        """Open a federated run's folder."""
        estimator = cls(jobs=jobs, memory_limit=memory_limit)
        estimator._fitted = FederatedRun.load(Path(path))
        cls._check_task(estimator._fitted.result.task)
        return estimator

    @property
    def sites_(self) -> dict[str, E]:
        """Each site's fitted model."""
        return {name: self._site(name) for name in self._run.sites}

    @property
    def result_(self) -> dict[str, Any]:
        """What ``result.json`` holds: pooled and per-site scores, the baselines, the times and the notes."""
        return self._run.result_json

    def _site(self, name: str) -> E:
        if self._run.result.consortium:
            raise InputError(
                f"each site of this run keeps its own model.\nOpen it there, with {self._AT_A_SITE.__name__}.load."
            )
        if str(name) not in self._run.sites:
            raise InputError(f"there is no site {name!r}.\nThe sites are: {', '.join(self._run.sites)}.")
        return cast(E, self._AT_A_SITE._of(self._run.sites[str(name)], self._options.jobs, self._options.memory_limit))

    @property
    def _run(self) -> FederatedRun:
        if self._fitted is None:
            name = type(self).__name__
            raise InputError(f"this {name} is not fitted.\nCall fit, or open a run with {name}.load.")
        return self._fitted


class FederatedClassifier(FederatedEstimator[NodeClassifier]):
    """Designs and trains networks across sites, and gives each a model of classes or of sets of labels.

    Which of the two follows from the graphs' ``task``. The arguments are described at `FederatedEstimator`.
    """

    _AT_A_SITE = NodeClassifier

    def predict_proba(self, graph: Graph, site: str) -> np.ndarray:
        """Return the probabilities of one site's model, in the order of ``sites_[site].classes_``."""
        return self._site(site).predict_proba(graph)

    def predict(self, graph: Graph, site: str) -> np.ndarray:
        """Return each node's class by one site's model or, for sets, a column of 0 and 1 for each label."""
        return self._site(site).predict(graph)


class FederatedRegressor(FederatedEstimator[NodeRegressor]):
    """Designs and trains networks across sites, and gives each a model of numbers with 90% intervals.

    Labels that were loaded as classes are read as numbers. The arguments are described at `FederatedEstimator`.
    """

    _AT_A_SITE = NodeRegressor
    _TASK = "regression"

    def predict(self, graph: Graph, site: str) -> np.ndarray:
        """Return each node's number by one site's model."""
        return self._site(site).predict(graph)

    def predict_interval(self, graph: Graph, site: str) -> np.ndarray:
        """Return ``(n_nodes, 2)``: the ends of each node's 90% interval by one site's model."""
        return self._site(site).predict_interval(graph)
