"""A Hugging Face language model that runs in this process."""

import copy
import inspect
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch

from graphwright.errors import InputError
from graphwright.search.controllers import replies
from graphwright.search.controllers.base import Stop
from graphwright.search.controllers.constrained import OPENING, Sampler
from graphwright.search.controllers.language_model import Message, ModelError, Reply, Request
from graphwright.search.controllers.space import Candidate

CHUNK_TOKENS = 256  # the prompt is read in steps, between which a stop is noticed


class LocalModel:
    """Samples each candidate from the prompt, under constraints that make it valid and new."""

    def __init__(self, name: str, network: Any, tokenizer: Any, *, seed: int) -> None:
        self.name = f"hf:{name}"
        self._network = network
        self._tokenizer = tokenizer
        self._seed = seed
        self._context = getattr(network.config.get_text_config(), "max_position_embeddings", None) or 8192
        # Reading the prompt is most of the work on a CPU, so it stays short even in a long context.
        self.history_characters = min(2_400, self._context // 2)

    @classmethod
    def load(cls, name: str, *, seed: int) -> Self:
        """Load a model by its name on the Hugging Face Hub or from a folder, or raise ``InputError``."""
        try:
            import transformers
        except ImportError:
            raise InputError(
                f'--llm hf:{name} needs transformers. Run pip install "graphwright[hf]", '
                'or pip install ".[hf]" in a clone.'
            ) from None
        folder = Path(name).expanduser()
        if name.startswith((".", "/", "~")) and not folder.is_dir():
            raise InputError(f"There is no folder {name}. Pass a model's folder or its Hugging Face name.")
        source = str(folder) if folder.is_dir() else name
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
            with torch.random.fork_rng(devices=[]):
                network = transformers.AutoModelForCausalLM.from_pretrained(
                    source,
                    dtype=torch.float32,  # most CPUs only emulate half precision
                    trust_remote_code=False,
                    use_safetensors=True,
                )
        except Exception as error:  # the hub, the tokenizers and safetensors each have their own classes
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            raise InputError(
                f"Cannot load the model {name!r}: {reason}. Pass the Hugging Face name or the folder of a "
                "text-generation model with safetensors weights, such as "
                "hf:HuggingFaceTB/SmolLM2-360M-Instruct."
            ) from None
        return cls(name, network.eval(), tokenizer, seed=seed)

    def complete(self, request: Request, stop: Stop) -> Reply:
        generator = random.Random(f"{self._seed} {request.seed}")
        sampler = Sampler(request.space, self._encode, request.temperature, generator)
        prompt = self._prompt(request.messages)
        if (needed := len(prompt) + sampler.longest) > self._context:
            message = f"The prompt and a candidate take {needed} tokens, but the model reads {self._context}."
            raise ModelError(message, "too long")
        decoder = CachedDecoder(self._network, prompt, stop)
        candidates: list[Candidate] = []
        tokens = 0
        while len(candidates) < request.count:
            try:
                candidate, length = sampler.sample(decoder, request.taken.union(candidates))
            except ModelError:
                if not candidates:
                    raise
                break
            candidates.append(candidate)
            tokens += length
        return Reply(replies.write(request.space, candidates), len(prompt), tokens)

    def _prompt(self, messages: list[Message]) -> list[int]:
        # One message, because some chat templates refuse a system role.
        text = "\n\n".join(message["content"] for message in messages)
        if not self._tokenizer.chat_template:
            return self._tokenizer.encode(f"{text}\n\n{OPENING}", verbose=False)
        chat = [{"role": "user", "content": text}]
        text = self._tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        return self._encode(text + OPENING)

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False, verbose=False)


class CachedDecoder:
    """Reads the prompt once, and continues every candidate from a copy of its key-value cache."""

    def __init__(self, network: Any, prompt: list[int], stop: Stop) -> None:
        self._network = network
        self._stop = stop
        accepted = inspect.signature(network.forward).parameters
        self._cache_name = "cache" if "cache" in accepted else "past_key_values"  # renamed during version 5
        self._arguments = {"logits_to_keep": 1} if "logits_to_keep" in accepted else {}
        self._cache: Any = None
        for start in range(0, len(prompt), CHUNK_TOKENS):
            self._feed(prompt[start : start + CHUNK_TOKENS])
        self._after_prompt = self._cache, self._logits
        self._rewind()

    def logits(self, written: Sequence[int], tokens: Sequence[int]) -> list[float]:
        if list(written[: len(self._written)]) != self._written:
            self._rewind()
        if unread := list(written[len(self._written) :]):
            self._feed(unread)
            self._written += unread
        logits = self._logits[list(tokens)]
        if not logits.isfinite().all():
            raise ModelError("The model's output is not finite.", "refused")
        return logits.tolist()

    def _rewind(self) -> None:
        # Sliding-window caches cannot be cropped, and a copy costs less than one forward pass.
        self._cache, self._logits = copy.deepcopy(self._after_prompt)
        self._written: list[int] = []

    @torch.no_grad()
    def _feed(self, tokens: list[int]) -> None:
        if self._stop():
            raise ModelError("Stopped while the model was writing.", "stopped")
        arguments = {self._cache_name: self._cache, **self._arguments}
        output = self._network(torch.tensor([tokens]), use_cache=True, **arguments)
        self._cache, self._logits = getattr(output, self._cache_name, None), output.logits[0, -1]
        if self._cache is None:
            raise ModelError("The model keeps no key-value cache. Choose a transformer.", "refused")
