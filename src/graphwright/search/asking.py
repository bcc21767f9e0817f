"""A search by a controller, for one graph or for a federation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from graphwright.runtime.context import RunContext
from graphwright.search.controllers import (
    FALLBACK,
    Controller,
    DesignSpace,
    LanguageModel,
    make_controller,
)
from graphwright.tables.options import TaskName


class SearchBudget(Protocol):
    """The settings that say how many candidates a controller is asked for, and how an LLM is prompted."""

    @property
    def iterations(self) -> int: ...
    @property
    def candidates(self) -> int: ...
    @property
    def proposals(self) -> int: ...
    @property
    def prompt(self) -> Sequence[str]: ...
    @property
    def temperature(self) -> float: ...


@dataclass(frozen=True)
class Asker:
    """A controller by name, with its language model and seed, ready to search any space."""

    controller: str
    llm: LanguageModel | None
    seed: int

    def start(
        self,
        space: DesignSpace,
        profiles: Sequence[Mapping[str, Any]],
        task: TaskName,
        budget: SearchBudget,
        context: RunContext,
    ) -> Controller:
        """Return a new controller. An LLM's replies go into the checkpoint, and come from there after a resume."""

        def save(_: object) -> None:
            context.checkpoint.put("transcript", list(transcript))

        controller = make_controller(
            self.controller,
            space,
            seed=self.seed,
            proposals=budget.proposals,
            llm=self.llm,
            profiles=profiles,
            task=task,
            prompt_parts=budget.prompt,
            temperature=budget.temperature,
            replay=context.checkpoint.get("transcript") or (),
            on_exchange=save,
        )
        # If `save` held the controller, that cycle would keep a local model's weights in memory after the run.
        transcript = controller.transcript
        return controller


def close(
    controller: Controller, origins: Sequence[str | None], planned: int, context: RunContext
) -> list[dict[str, Any]]:
    """Note what held a search back, and return the LLM's transcript."""
    if context.deadline.expired and len(origins) < planned:
        context.shortened(f"the search to {len(origins)} of {planned} candidates")
    if fallbacks := origins.count(FALLBACK):
        asked = fallbacks + origins.count("llm")
        context.notes.append(f"{fallbacks} of the {asked} candidates asked of the LLM were drawn at random instead.")
    context.notes.extend(controller.notes())
    return max(controller.transcript, context.checkpoint.get("transcript") or [], key=len)
