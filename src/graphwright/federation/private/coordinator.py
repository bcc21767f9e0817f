"""The course of a run under differential privacy: one shared model, and then each site on its own."""

from graphwright.federation import baselines, messages
from graphwright.federation.private.training import PrivateTraining
from graphwright.federation.secure.summing import Summing
from graphwright.federation.settings import FederationSettings
from graphwright.runtime.context import RunContext
from graphwright.search.options import Options

_BEFORE_SCORING = 0.95  # of the time that remains


def conduct(
    summing: Summing,
    training: PrivateTraining,
    settings: FederationSettings,
    options: Options,
    refit: bool,
    context: RunContext,
) -> None:
    """``refit`` says that the split is drawn, so that a site's own model may be trained on every label in the end."""
    channel = summing.channel
    channel.keep_traffic(context.checkpoint)
    with context.phases.timed("shared_model"):
        training.run(context)
    if channel.apart and context.deadline.interrupted:  # the sites wait for the run to be resumed
        return
    search = baselines.own_search(channel, settings, options.seed, refit, context.share(_BEFORE_SCORING))
    channel.exchange(messages.Conclude(training.model, options.metric, search, "local" in settings.baselines, refit))
