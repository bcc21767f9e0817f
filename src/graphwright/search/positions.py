"""Whether a run's models may read the nodes' positions in the graph."""

from graphwright.features.encoding import Encoder
from graphwright.graph.positions import seconds_for_positions
from graphwright.search.settings import AutoSettings, Switch
from graphwright.training.task import Task

_SHARE, _SHARE_WITHOUT_FEATURES = 0.04, 0.3  # of the time
_MOST_SECONDS = 60.0


def may_read_positions(settings: object, task: Task, encoder: Encoder, seconds: float) -> bool:
    """Settle the setting ``positions=auto``.

    The default search tries positions if it may read labels, which tie a model to its graph as well, and has the time.
    A single network would be useless on another graph, so it gets them only where it has nothing else to go by.
    """
    switch: Switch = getattr(settings, "positions", False)
    if task.inputs.store.is_typed:  # with times, they would follow later rows
        return False
    if switch != "auto":
        return switch
    has_features, shape = bool(encoder.columns or encoder.matrix), task.shape
    if isinstance(settings, AutoSettings):
        is_useful = settings.labels
    else:
        is_useful = not has_features and task.target.task != "classification"
    allowed = min(_MOST_SECONDS, seconds * (_SHARE if has_features else _SHARE_WITHOUT_FEATURES))
    return is_useful and shape.edges > 0 and seconds_for_positions(shape.nodes, shape.edges) <= allowed
