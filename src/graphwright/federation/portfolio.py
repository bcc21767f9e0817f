"""The default search's networks in a federation: its portfolio, its space and its surrogate, over rounds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from graphwright.features.encoding import Encoder
from graphwright.federation.messages import Description, Measurements
from graphwright.federation.rounds import Optimisation, Rounds
from graphwright.federation.settings import FederationSettings
from graphwright.federation.studies import Finalist, ended, entry_of, run_study
from graphwright.nn.aggregates import n_means
from graphwright.nn.architecture import Architecture, ModelConfig
from graphwright.nn.channels import MOST_RELATIONS
from graphwright.nn.costs import Shape
from graphwright.nn.suiting import LinkedWidths
from graphwright.runtime.context import RunContext
from graphwright.search.auto.estimates import Estimates, Size
from graphwright.search.auto.meta_features import MetaFeatures
from graphwright.search.auto.sampler import AutoSampler
from graphwright.search.schedulers import SuccessiveHalving
from graphwright.search.settings import AutoSettings
from graphwright.search.trial import Recipe, Trial
from graphwright.targets.target import Target
from graphwright.transport.pipes import MOST_BYTES

_MOST_KEPT = 12
_MOST_WEIGHTS = MOST_BYTES // 4 // 32  # of a network's input layer, so that a message holds those of many
_PERSONAL = ("classifier.bias",)


def pooled_meta_features(
    sites: Sequence[Description],
    measured: Sequence[Measurements | None],
    encoder: Encoder,
    target: Target,
    tables: LinkedWidths,
) -> MetaFeatures:
    """Return the figures of the largest site's graph, with the labels and the kinds of edges of all."""
    present = [(site, own) for site, own in zip(sites, measured, strict=True) if own is not None]
    site, largest = max(present, key=lambda pair: pair[0].size)
    linked = [own for _, own in present if own.edges]
    shape = Shape(
        nodes=site.size,
        edges=max(own.edges for _, own in present),
        features=encoder.n_features,
        stored=largest.stored,
        sparse=encoder.sparse,
        outputs=target.width,
        trees=target.trees_per_round,
        labelled=sum(site.training_nodes for site in sites),
    )
    labels = [site.training_nodes + 1 for site, _ in present]
    relations = Counter(name for own in linked for name in own.relations)
    return MetaFeatures(
        shape,
        folds=1,
        homophily=float(np.average([own.homophily for _, own in present], weights=labels)),
        directed=bool(linked) and all(own.directed for own in linked),
        weighted=bool(linked) and all(own.weighted for own in linked),
        relations=tuple(name for name, _ in relations.most_common(MOST_RELATIONS)),
        unscaled=bool(encoder.matrix and encoder.sparse),
        length=largest.length,
        linked=tables,
    )


class _Estimates(Estimates):
    """A site itself declines what its memory cannot hold. Here a network only has to fit in a message."""

    def fits_in_memory(self, config: ModelConfig) -> bool:
        assert isinstance(config, Architecture)
        return (self._shape.features * (1 + n_means(config)) + config.tables) * config.width <= _MOST_WEIGHTS


def _suited(recipe: Recipe, settings: FederationSettings) -> Recipe:
    """Batch norm would send a site's statistics, so layer norm takes its place."""
    config = recipe.architecture
    assert isinstance(config, Architecture)
    layers = tuple(replace(layer, norm="layer") if layer.norm == "batch" else layer for layer in config.layers)
    training = replace(recipe.training, epochs=settings.training.epochs)
    return Recipe(replace(config, layers=layers), training)


def _name_of(trial: Trial) -> str:
    return f"trial {trial.number}"


def search_portfolio(
    rounds: Rounds,
    meta_features: MetaFeatures,
    count: int,
    optimisation: Optimisation,
    context: RunContext,
    is_needed: bool,
) -> tuple[list[dict[str, Any]], list[Finalist]]:
    """Return every trial as JSON, and those that kept their weights. All sites take the same network."""
    settings, deadline = rounds.settings, context.deadline
    estimates = _Estimates(Size(meta_features.shape), context)
    suited = partial(_suited, settings=settings)
    study = run_study(
        rounds,
        AutoSampler(meta_features, AutoSettings(labels=settings.labels), estimates, deadline, suited),
        count,
        context.within("portfolio", "portfolio"),
        _name_of,
        _MOST_KEPT,
        SuccessiveHalving(deadline.remaining, labelled=0),
        is_needed,
        start_of=partial(rounds.fresh, personal=_PERSONAL),
        optimisation=optimisation,
    )

    def in_words(trial: Trial) -> list[str]:
        return [str(trial.architecture)] * rounds.channel.sites

    def as_shown(trial: Trial) -> Trial:
        return replace(trial, origin=trial.stage)

    history = [entry_of(as_shown(trial), in_words(trial)) for trial in ended(study)]
    kept = [x._replace(trial=as_shown(x.trial)) for x in study.store.kept]
    return history, [Finalist(_name_of(x.trial), x, in_words(x.trial), optimisation) for x in kept]
