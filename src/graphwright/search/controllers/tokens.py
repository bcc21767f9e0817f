"""The length of a prompt or a reply in tokens, without the model's tokenizer.

Scores and options' names take far more tokens a character than prose, so characters are no guide.
"""

import math
import re
from collections.abc import Iterable

from graphwright.search.controllers.language_model import Message

_CHAT_TEMPLATE = 40  # tokens that a server puts around the messages
_RARE_WORDS = 1.1  # operators' names fill a history, and take several tokens each

# As a small vocabulary cuts: short words whole, and each digit and most marks apart.
_SMALL_PIECES = re.compile(r'[A-Za-z]{1,6}|"[:,]|\n| (?=\d)|\S')
# Where tokenizers cut before they look anything up. Some join a mark to the word that follows it.
_LARGE_PIECES = re.compile(r"[A-Za-z]+|\d+|[^\w\s]+(?=[\d\s])")


def estimate(text: str) -> int:
    """Return about as many tokens as a small vocabulary needs for the text."""
    return len(_SMALL_PIECES.findall(text))


def estimate_prompt(messages: Iterable[Message]) -> int:
    return _CHAT_TEMPLATE + math.ceil(_RARE_WORDS * sum(estimate(message["content"]) for message in messages))


def fewest(messages: Iterable[Message]) -> int:
    """Return a number of tokens that even a large vocabulary needs for the messages."""
    return sum(len(_LARGE_PIECES.findall(message["content"])) for message in messages)
