"""Next-token logits from a Hugging Face model, which reads the prompt once for all candidates."""

import copy
import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from graphwright.search.controllers.base import Stop
from graphwright.search.controllers.constrained import Decoder, Query, Tokens
from graphwright.search.controllers.language_model import ModelError

CHUNK_TOKENS = 256  # the prompt is read in steps, between which a stop is noticed
TREE_MODELS = ("llama", "mistral", "qwen2", "qwen3")  # these take any attention mask and any positions


def make_decoder(network: Any, prompt: list[int], stop: Stop) -> Decoder:
    """Return the fastest decoder that is exact for this model."""
    config = network.config
    if config.model_type in TREE_MODELS and not getattr(config, "sliding_window", None):
        return TreeDecoder(network, prompt, stop)
    return SerialDecoder(network, prompt, stop)


class _Reader:
    """A model and its key-value cache, starting at the end of the prompt."""

    def __init__(self, network: Any, prompt: list[int], stop: Stop) -> None:
        self._network = network
        self._stop = stop
        accepted = inspect.signature(network.forward).parameters
        self._cache_name = "cache" if "cache" in accepted else "past_key_values"  # renamed during version 5
        self._last_only = {"logits_to_keep": 1} if "logits_to_keep" in accepted else {}
        self._cache: Any = None
        for start in range(0, len(prompt), CHUNK_TOKENS):
            logits = self._feed(prompt[start : start + CHUNK_TOKENS], **self._last_only)
        self._logits: dict[Tokens, Tensor] = {(): logits[-1]}

    @torch.no_grad()
    def _feed(self, tokens: Sequence[int], **arguments: Any) -> Tensor:
        if self._stop():
            raise ModelError("Stopped while the model was writing.", "stopped")
        arguments[self._cache_name] = self._cache
        output = self._network(torch.tensor([tokens]), use_cache=True, **arguments)
        self._cache = getattr(output, self._cache_name, None)
        if self._cache is None:
            raise ModelError("The model keeps no key-value cache. Choose a transformer.", "refused")
        return output.logits[0]

    def _look_up(self, queries: Sequence[Query]) -> list[list[float]]:
        rows = [self._logits[written][list(tokens)] for written, tokens in queries]
        if not all(row.isfinite().all() for row in rows):
            raise ModelError("The model's output is not finite.", "refused")
        return [row.tolist() for row in rows]


class SerialDecoder(_Reader):
    """Continues one candidate at a time from a copy of the prompt's cache. Suits any model."""

    width = 1

    def __init__(self, network: Any, prompt: list[int], stop: Stop) -> None:
        super().__init__(network, prompt, stop)
        self._prompt_cache = copy.deepcopy(self._cache)  # sliding-window caches cannot be cropped
        self._read: Tokens = ()

    def logits(self, queries: Sequence[Query]) -> list[list[float]]:
        for written, _ in queries:
            if written in self._logits:
                continue
            if written[: len(self._read)] != self._read:
                self._cache, self._read = copy.deepcopy(self._prompt_cache), ()
            self._logits[written] = self._feed(written[len(self._read) :], **self._last_only)[-1]
            self._read = written
        return self._look_up(queries)


class TreeDecoder(_Reader):
    """Continues many candidates in one pass, which on a CPU costs little more than continuing one.

    Their tokens share one sequence, and a mask lets each see only the prompt and its own candidate.
    Unlike a batch, this needs no copies of the prompt's cache.
    """

    width = 16

    def __init__(self, network: Any, prompt: list[int], stop: Stop) -> None:
        super().__init__(network, prompt, stop)
        self._prompt_length = self._length = len(prompt)
        self._paths: dict[Tokens, list[int]] = {(): []}  # where in the cache each text's tokens lie

    def logits(self, queries: Sequence[Query]) -> list[list[float]]:
        unknown = list(dict.fromkeys(written for written, _ in queries if written not in self._logits))
        fed: list[Tokens] = []  # each new token, as the text that it ends
        ends = []
        for written in unknown:
            # The last token is fed even if it is in the cache, because its logits were not kept.
            known = next(n for n in reversed(range(len(written))) if written[:n] in self._paths)
            for length in range(known + 1, len(written) + 1):
                self._paths[written[:length]] = [*self._paths[written[: length - 1]], self._length]
                self._length += 1
                fed.append(written[:length])
            ends.append(len(fed) - 1)
        if fed:
            mask = torch.full((len(fed), self._length), torch.finfo(torch.float32).min)
            mask[:, : self._prompt_length] = 0
            for row, text in enumerate(fed):
                mask[row, self._paths[text]] = 0
            logits = self._feed(
                [text[-1] for text in fed],
                attention_mask=mask[None, None],
                position_ids=torch.tensor([[self._prompt_length + len(text) - 1 for text in fed]]),
                logits_to_keep=torch.tensor(ends),
            )
            self._logits.update(zip(unknown, logits, strict=True))
        return self._look_up(queries)
