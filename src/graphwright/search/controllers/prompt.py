"""The four-part prompt of PFGNAS (Eq. 5): task, space, strategy and history."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from graphwright.base.errors import InputError
from graphwright.search.controllers import history
from graphwright.search.controllers.history import HISTORY_HEADING, SITE_BREAK, Observation
from graphwright.search.controllers.language_model import Message
from graphwright.search.controllers.replies import template
from graphwright.search.controllers.space import Candidate, DesignSpace
from graphwright.tables.options import TaskName

PROMPT_PARTS = ("task", "space", "strategy", "history")
EXPLORING_ITERATIONS = 2

# Only these entries of a profile reach a prompt.
STATISTICS = {
    "nodes": "nodes",
    "edges": "edges",
    "density": "density",
    "mean_shortest_path": "mean shortest path",
    "homophily": "homophily",
}

GraphStats = Mapping[str, float | None]


class _Wording(NamedTuple):
    of_one_graph: str
    of_sites: str
    alike: str  # the nodes that homophily counts as alike


_WORDINGS: dict[TaskName, _Wording] = {
    "classification": _Wording("classifies the nodes", "classify its nodes", "of one class"),
    "regression": _Wording(
        "predicts a number for each node", "predict a number for each node", "whose numbers lie in one quantile bin"
    ),
    "multilabel": _Wording(
        "predicts a set of labels for each node", "predict a set of labels for each node", "of one rarest label"
    ),
}


@dataclass(frozen=True)
class Prompt:
    """Writes the messages of a request. ``parts`` names the parts that are switched on."""

    space: DesignSpace
    profiles: Sequence[GraphStats] = ()
    parts: Sequence[str] = PROMPT_PARTS
    task: TaskName = "classification"

    def __post_init__(self) -> None:
        for part in self.parts:
            if part not in PROMPT_PARTS:
                raise InputError(f"Unknown prompt part {part!r}. Choose among {', '.join(PROMPT_PARTS)}.")
        if len(self.profiles) not in (0, self.space.sites):
            raise ValueError(f"Got {len(self.profiles)} profiles for {self.space.sites} sites.")

    def messages(
        self,
        count: int,
        *,
        iteration: int,
        seed: int,
        results: Sequence[Observation],
        history_characters: int,
        accepted: Sequence[Candidate] = (),
        error: str | None = None,
    ) -> list[Message]:
        """Return the messages that ask for ``count`` candidates in JSON.

        Args:
            seed: Decides the order in which options are listed.
            results: Everything scored so far, oldest first.
            accepted: The candidates that this iteration already has.
            error: What was wrong with the last reply.
        """
        parts = {
            "task": self._task(),
            "space": self._space(seed),
            "strategy": f"# Strategy\nThis is iteration {iteration + 1}. {_advice(iteration, results)}",
            "history": history.long_list(self.space, results, history_characters),
        }
        sections = ["You design graph neural networks. You reply in JSON."]
        sections += [text for part, text in parts.items() if part in self.parts and text]
        if rows := history.within([history.row(self.space, each) for each in accepted], history_characters // 3):
            sections.append("\n".join(["Already proposed, so do not repeat:", *rows]))
        if error:
            sections.append(f"Your last reply could not be used in full. {error}")
        sections.append(
            f"Propose {count} new candidate{'s' * (count > 1)}, unlike each other and any tried before. "
            f"Reply with JSON alone, in this form:\n{template(self.space)}"
        )
        return [{"role": "user", "content": "\n\n".join(sections)}]  # some models refuse a system message

    def to_continue(
        self, *, iteration: int, seed: int, results: Sequence[Observation], history_characters: int
    ) -> list[Message]:
        """Return messages that end in the model's own turn, with the start of a line that names a candidate.

        The first holds what seldom changes, so that a model need not read it again.
        """
        lasting = {"task": self._task(), "strategy": f"# Strategy\n{_advice(iteration, results)}"}
        opening = ["You design graph neural networks.", *(lasting[part] for part in lasting if part in self.parts)]
        form = ", ".join(self.space.slots)
        if self.space.free_designs > 1:
            form += f" for each site, with {SITE_BREAK.strip()} between sites"
        lines = history.short_list(self.space, results, history_characters) if "history" in self.parts else ""
        call = f"Name a candidate in one line: {form}."
        if lines:
            call = (
                f"{HISTORY_HEADING}\nList candidates from worst to best, one a line: "
                f"the validation score in percent, then {form}."
            )
        return [
            {"role": "user", "content": "\n\n".join(opening)},
            {"role": "user", "content": f"{self._space(seed)}\n\n{call}" if "space" in self.parts else call},
            {"role": "assistant", "content": lines or "Candidate:"},
        ]

    def _task(self) -> str:
        wording = _WORDINGS[self.task]
        if self.space.sites == 1:
            goal = f"Design a graph neural network that {wording.of_one_graph} of one graph."
        else:
            goal = f"{self.space.sites} sites each hold a private graph and {wording.of_sites}. " + (
                "Design one graph neural network that all of them train by federated averaging."
                if self.space.shared
                else "A candidate gives each site its own graph neural network. They train by federated "
                "averaging: sites that choose the same operator for a layer share its weights."
            )
        lines = []
        for site, profile in enumerate(self.profiles, 1):
            known = [(label, profile.get(key)) for key, label in STATISTICS.items()]
            facts = [f"{label} {_number(x)}" for label, x in known if x is not None and math.isfinite(x)]
            if facts:
                lines.append(f"{f'site_{site}' if self.space.sites > 1 else 'Graph'}: {', '.join(facts)}")
        if lines:
            lines.append(
                f"Homophily is the share of edges that join nodes {wording.alike}: where it is low, averaging "
                "over neighbours can hurt. Short paths call for few graph layers."
            )
        return "\n".join(["# Task", f"{goal} Aim for the highest validation score.", *lines])

    def _space(self, seed: int) -> str:
        lines = ["# Space", "A network takes one option for each slot:"]
        slots_by_options: dict[tuple[str, ...], list[str]] = {}
        for slot, options in self.space.slots.items():
            slots_by_options.setdefault(tuple(options), []).append(slot)
        terms, order = dict.fromkeys(self.space.slots), random.Random(seed)
        for options, slots in slots_by_options.items():
            listed = order.sample(options, len(options))  # models favour the first options listed
            lines.append(f"{', '.join(slots)}: {' | '.join(listed)}")
            terms |= dict.fromkeys(listed)
        lines += [f"- {term}: {self.space.glossary[term]}" for term in terms if term in self.space.glossary]
        return "\n".join(lines)


def _advice(iteration: int, results: Sequence[Observation]) -> str:
    if iteration < EXPLORING_ITERATIONS or not any(feedback for _, feedback in results):
        return "Explore: spread the candidates over the whole space, and try options not yet tried."
    return (
        "Exploit: work out which choices the best candidates have in common, keep those, and vary "
        "or recombine the rest. Avoid choices that scored badly."
    )


def _number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"
