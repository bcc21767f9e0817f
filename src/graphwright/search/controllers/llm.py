"""Search by a language model (PFGNAS, Fang et al., AAAI 2025)."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from graphwright.errors import InputError
from graphwright.search.controllers import replies
from graphwright.search.controllers.base import Controller, Proposal, Stop
from graphwright.search.controllers.language_model import LanguageModel, ModelError, Request
from graphwright.search.controllers.prompt import Prompt
from graphwright.search.controllers.space import Space

FALLBACK = "random (LLM fallback)"
MAX_BAD_REPLIES = 4  # per iteration
MAX_FAILURES = 5  # requests with no reply, per iteration
FIRST_WAIT = 1.0  # seconds; doubles with each failure
LONGEST_WAIT = 60.0
DESIGNS_PER_REQUEST = 60  # more would outrun the reply limit of many servers

Exchange = dict[str, Any]

logger = logging.getLogger(__name__)


class LlmController(Controller):
    """Asks a language model for candidates, and checks every one.

    What the model fails to supply is drawn at random and marked with the origin ``FALLBACK``.

    Args:
        replay: The transcript of an earlier run, whose replies are used before the model is asked.
        on_exchange: Called with each new exchange, once it is in ``transcript``.
    """

    def __init__(
        self,
        space: Space,
        *,
        seed: int,
        model: LanguageModel,
        prompt: Prompt,
        temperature: float = 0.5,
        replay: Sequence[Mapping[str, Any]] = (),
        on_exchange: Callable[[Exchange], object] | None = None,
    ) -> None:
        super().__init__(space, seed=seed)
        if not (math.isfinite(temperature) and temperature >= 0):
            raise InputError(f"The temperature is {temperature}. Use zero or more, such as 0.5.")
        self._model = model
        self._prompt = prompt
        self._temperature = temperature
        self._replay = deque(dict(exchange) for exchange in replay)
        self._on_exchange = on_exchange
        self._history_characters = model.history_characters
        self._request_seed = self._random.getrandbits(30)
        self._spare_tokens = 512
        self._retry_after: float | None = None

    def _propose(self, count: int, stop: Stop) -> list[Proposal]:
        proposals: list[Proposal] = []
        bad_replies = failures = 0
        complaint, last_error, wait = None, None, 0.0
        while len(proposals) < count and bad_replies < MAX_BAD_REPLIES and failures < MAX_FAILURES:
            request = self._request(count - len(proposals), proposals, complaint)
            saved = self._saved_exchange()
            if saved is None and (self._replay or not _wait(wait, stop)):
                return proposals  # stopped now, or at this point of the run that is being replayed
            exchange = saved or self._exchange(request, stop)
            if exchange["failure"] is None:
                complaint = exchange["error"] = self._accept(exchange, request.count, proposals)
            self.transcript.append(exchange)
            if saved is None and self._on_exchange is not None:
                self._on_exchange(exchange)

            last_error, wait = exchange["error"], 0.0
            match exchange["failure"]:
                case None:
                    bad_replies += complaint is not None
                case "unavailable":
                    wait = FIRST_WAIT * 2**failures if self._retry_after is None else self._retry_after
                    failures += 1
                case "too long" if self._history_characters and self._results:
                    self._history_characters //= 2
                    failures += 1
                case "stopped" if saved is None:
                    return proposals
                case "stopped":
                    pass  # a resumed run may have the time to finish this iteration
                case _:
                    break

        if missing := count - len(proposals):
            logger.warning(
                "%s supplied %d of %d candidates, so the rest are random. %s",
                *(self._model.name, len(proposals), count, last_error),
            )
        return proposals + [self._claim(self._draw_new(), FALLBACK) for _ in range(missing)]

    def _request(self, missing: int, accepted: list[Proposal], complaint: str | None) -> Request:
        count = min(missing, max(1, DESIGNS_PER_REQUEST // self.space.free_designs))
        messages = self._prompt.messages(
            count,
            iteration=self.iteration,
            results=list(self._results.items()),
            history_characters=self._history_characters,
            accepted=[proposal.candidate for proposal in accepted],
            error=complaint,
        )
        return Request(
            messages=messages,
            space=self.space,
            count=count,
            taken=frozenset(self._taken),
            temperature=self._temperature,
            max_tokens=16 * count * len(self.space.choices) + self._spare_tokens,
            # Not drawn from the generator, so that a request that was stopped leaves no trace in it.
            seed=self._request_seed + sum(exchange["failure"] is None for exchange in self.transcript),
        )

    def _saved_exchange(self) -> Exchange | None:
        while self._replay and self._replay[0]["iteration"] < self.iteration:
            self.transcript.append(self._replay.popleft())
        if self._replay and self._replay[0]["iteration"] == self.iteration:
            return self._replay.popleft()
        return None

    def _exchange(self, request: Request, stop: Stop) -> Exchange:
        exchange: Exchange = {
            "iteration": self.iteration,
            "model": self._model.name,
            "messages": request.messages,
            **dict.fromkeys(("reply", "error", "failure", "prompt_tokens", "completion_tokens")),
            "cut_off": False,
        }
        try:
            reply = self._model.complete(request, stop)
        except ModelError as error:
            self._retry_after = error.retry_after
            return exchange | {"error": str(error), "failure": error.failure}
        return exchange | {
            "reply": reply.text,
            "prompt_tokens": reply.prompt_tokens,
            "completion_tokens": reply.completion_tokens,
            "cut_off": reply.cut_off,
        }

    def _accept(self, exchange: Exchange, count: int, proposals: list[Proposal]) -> str | None:
        """Add up to ``count`` of a reply's candidates to the proposals. If it falls short, say why."""
        candidates, problems = replies.read(self.space, exchange["reply"])
        new = [candidate for candidate in dict.fromkeys(candidates) if candidate not in self._taken]
        proposals += [self._claim(candidate, "llm") for candidate in new[:count]]
        if len(new) >= count:
            return None
        summary = [f"It gave {len(new)} of the {count} new, valid candidates asked for."]
        if exchange["cut_off"]:
            self._spare_tokens = min(4 * self._spare_tokens, 32_768)
            summary.append("It was cut off: write nothing but the JSON.")
        if repeats := len(candidates) - len(new):
            summary.append(f"{repeats} repeated an earlier candidate.")
        return " ".join(summary + problems[:3])


def _wait(seconds: float, stop: Stop) -> bool:
    """Sleep, and return whether to go on."""
    end = time.monotonic() + min(seconds, LONGEST_WAIT)
    while not stop():
        left = end - time.monotonic()
        if left <= 0:
            return True
        time.sleep(min(left, 0.05))
    return False
