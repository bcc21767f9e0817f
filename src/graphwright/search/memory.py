"""The memory limit: what is left of it once the graph is loaded, and whether a job fits in that."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import pyarrow
from pydantic import BeforeValidator, ByteSize, Field

from graphwright.base.errors import InputError
from graphwright.base.memory import GIB, allowed_bytes, bytes_in_use, collect_garbage, how_to_allow_more, rounded_up
from graphwright.nn.architecture import Architecture, Layer, ModelConfig
from graphwright.nn.costs import Shape, adjacency_bytes, least_bytes, prediction_bytes, training_bytes
from graphwright.nn.views import FAN_OUT
from graphwright.runtime.devices import Placement, usable_bytes
from graphwright.training.task import Task

_SLACK = 0.25 * GIB  # for what the libraries load and compile later, and what the allocator keeps
_AT_A_SITE = Architecture((Layer("gcn", self_loops=True),) * 3, width=64)
_SMALLEST_SAMPLE = 5000  # nodes


def _with_unit(value: Any) -> Any:
    """A bare number counts GiB."""
    is_bare = not isinstance(value, ByteSize) and str(value).strip().replace(".", "", 1).isdecimal()
    return f"{value}GiB" if is_bare else value


Bytes = Annotated[ByteSize, BeforeValidator(_with_unit), Field(gt=0)]


def _sampled(shape: Shape) -> Shape:
    return shape._replace(nodes=min(shape.nodes, _SMALLEST_SAMPLE), labelled=min(shape.labelled, _SMALLEST_SAMPLE))


@dataclass(frozen=True)
class MemoryBudget:
    """The memory that is left for training once the graph and the libraries are loaded."""

    free: float  # bytes
    adjacency: float  # the part that the hop sets of one model take

    @classmethod
    def checked(cls, limit: int | None, shape: Shape, *configs: ModelConfig, training: bool = True) -> Self:
        """Return what is free, or refuse a job that needs more even in mini-batches."""
        shape = shape._replace(plain=False)  # a GPU's rows are not in this memory
        allowed = allowed_bytes(limit)
        working = max(max(prediction_bytes(x, shape), training * training_bytes(x, _sampled(shape))) for x in configs)
        adjacency = max(adjacency_bytes(x, shape) for x in configs)
        predictions = 40 * shape.examples * shape.outputs  # three tables of doubles, and predictions.csv
        job = adjacency + working + predictions
        room = allowed - _SLACK - job
        # Training is planned by what is free, so garbage matters to it well before a refusal.
        collect_garbage(above=room / 4 if training else room)
        pyarrow.default_memory_pool().release_unused()  # the columns of a graph that is no longer held
        used = bytes_in_use() + _SLACK
        if (needed := used + job) > allowed:
            raise InputError(
                f"this job needs about {rounded_up(needed)} GiB of memory, of which the loaded graph and the libraries "
                f"take {(used - _SLACK) / GIB:.1f}, and the limit is {allowed / GIB:.1f} GiB.\n"
                f"{how_to_allow_more(limit)}, or use fewer columns or a narrower model."
            )
        return cls(allowed - used - predictions, adjacency)

    def shared(self, parts: int, each_other: float = 0.0) -> Self:
        """Return one part's budget, when each part but the first costs ``each_other`` bytes more."""
        return replace(self, free=(self.free - (parts - 1) * each_other) / parts)

    @property
    def for_hop_sets(self) -> float:
        """What may stay built from one model to the next."""
        return max(self.free / 4, min(self.adjacency, self.free))

    def given_to(self, task: Task, sharing_gpu: int = 1) -> Task:
        task.inputs.cache.allowance = self.for_hop_sets
        memory = min(self.free - self.adjacency, usable_bytes(task.device) / sharing_gpu)
        return replace(task, memory=memory, hop_set_memory=self.adjacency)


def placed(task: Task, placement: Placement, config: ModelConfig, sharing_gpu: int = 1) -> Task:
    """Move a task to the run's device, unless that is a GPU with too little free memory for ``config``."""
    shape = task.shape._replace(plain=True)
    sample = _sampled(shape)
    sample = sample._replace(edges=min(shape.edges, FAN_OUT * sample.nodes))
    needed = sharing_gpu * max(least_bytes(config, shape), training_bytes(config, sample))
    if needed > (usable := usable_bytes(placement.device)):
        placement.give_up(
            f"this job needs about {needed / GIB:.2f} GiB of the GPU's memory, and can have {usable / GIB:.2f} GiB"
        )
    return task.to(placement.device)


def for_a_site(limit: int | None, sites: int, placement: Placement, task: Task) -> Task:
    """Give a site's task its device and its part of the memory, when this process holds ``sites`` of them."""
    task = placed(task, placement, _AT_A_SITE, sites)
    return MemoryBudget.checked(limit, task.shape, _AT_A_SITE).shared(sites).given_to(task, sites)
