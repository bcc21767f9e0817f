"""Constrained sampling: the JSON of a reply is written here, and a model makes only the choices in it."""

import json
import math
import random
from collections.abc import Callable, Collection, Sequence
from typing import Protocol

from graphwright.search.controllers.replies import site_keys
from graphwright.search.controllers.space import Candidate, Space

OPENING = '{"candidates":'
"""The text between the prompt and a candidate."""


class Decoder(Protocol):
    """A model that has read the prompt and ``OPENING``."""

    def logits(self, written: Sequence[int], tokens: Sequence[int]) -> list[float]:
        """Return the logit of each of ``tokens`` as the one that follows ``written``."""
        ...


def phrases(space: Space) -> list[dict[str, str]]:
    """Return, for each choice in a candidate, the text that each option adds to the reply.

    A phrase starts at a space and ends with its punctuation, where tokenizers split anyway. The closing
    quote keeps ``gat`` from being a prefix of ``gat_sym``.
    """
    keys, result = site_keys(space), []
    for site in range(space.free_designs):
        for number, (slot, options) in enumerate(space.slots.items()):
            before, after = "", ","
            if number == 0:
                before = ("" if site else "[" + "{" * bool(keys)) + (f'"{keys[site]}": {{' if keys else "{")
            if number == len(space.slots) - 1:
                after = "}}," if keys and site == len(keys) - 1 else "},"
            result.append({o: f" {before}{json.dumps(slot)}: {json.dumps(o)}{after}" for o in options})
    return result


class Sampler:
    """Samples candidates that are valid and new by construction."""

    def __init__(
        self, space: Space, encode: Callable[[str], list[int]], temperature: float, generator: random.Random
    ) -> None:
        self._space = space
        self._temperature = temperature
        self._random = generator
        self._phrases = [{option: encode(text) for option, text in texts.items()} for texts in phrases(space)]

    @property
    def longest(self) -> int:
        """The most tokens that a candidate can take."""
        return sum(max(map(len, choice.values())) for choice in self._phrases)

    def sample(self, decoder: Decoder, taken: Collection[Candidate]) -> tuple[Candidate, int]:
        """Return a candidate that is not taken, and its length in tokens. One must be left."""
        used = {self._space.picks(candidate) for candidate in taken}
        picks = self._finish(decoder, (), set())
        if picks in used:
            # Models love to copy. Barring repeats alone would vary only the last choice, so the model
            # goes back to a random one and has to choose otherwise there.
            forks = [
                (picks[:position], others)
                for position, pick in enumerate(picks)
                if (others := [o for o in self._open(picks[:position], used) if o != pick])
            ]
            start, others = self._random.choice(forks)
            picks = self._finish(decoder, (*start, self._choose(decoder, start, others)), used)
        return self._space.assemble(picks), len(self._tokens(picks))

    def _finish(
        self, decoder: Decoder, picks: tuple[str, ...], used: set[tuple[str, ...]]
    ) -> tuple[str, ...]:
        while len(picks) < len(self._phrases):
            picks = (*picks, self._choose(decoder, picks, self._open(picks, used)))
        return picks

    def _open(self, picks: tuple[str, ...], used: set[tuple[str, ...]]) -> list[str]:
        """Return the next choice's options that still lead to an unused candidate."""
        position = len(picks)
        endings = math.prod(map(len, self._phrases[position + 1 :]))
        followers = [other[position] for other in used if other[:position] == picks]
        return [option for option in self._phrases[position] if followers.count(option) < endings]

    def _choose(self, decoder: Decoder, picks: tuple[str, ...], options: list[str]) -> str:
        """Walk the options' tokens, asking the model only where they part."""
        written, spelling = self._tokens(picks), self._phrases[len(picks)]
        depth = 0
        # A tokenizer that lacks a character may spell two options alike, which leaves nothing to walk.
        while len(options) > 1 and all(depth < len(spelling[option]) for option in options):
            tokens = sorted({spelling[option][depth] for option in options})
            token = tokens[0] if len(tokens) == 1 else self._draw(tokens, decoder.logits(written, tokens))
            options = [option for option in options if spelling[option][depth] == token]
            written, depth = [*written, token], depth + 1
        return self._random.choice(options)

    def _draw(self, tokens: list[int], logits: list[float]) -> int:
        best = max(logits)
        if self._temperature == 0:
            return tokens[logits.index(best)]
        return self._random.choices(tokens, [math.exp((x - best) / self._temperature) for x in logits])[0]

    def _tokens(self, picks: tuple[str, ...]) -> list[int]:
        return [token for choice, pick in zip(self._phrases, picks, strict=False) for token in choice[pick]]
