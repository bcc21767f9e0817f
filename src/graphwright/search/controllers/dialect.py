"""The ways to word a chat request, for servers that take only part of OpenAI's protocol."""

import re
from typing import Any

from graphwright.search.controllers import replies
from graphwright.search.controllers.language_model import ChatRequest

Forms = list[dict[str, Any]]
"""The ways to send one parameter, best first. After the last, it is left out."""

_REASONING = 4  # models that insist on max_completion_tokens spend part of it on reasoning

# The words by which a server's error points to a parameter.
_NAMES = {
    "format": r"response_format|schema|grammar|(min|max)_?items",
    "seed": r"seed",
    "limit": r"max_(completion_|output_)?tokens",
    "temperature": r"temperature",
}


def parameters(request: ChatRequest, seed: int) -> dict[str, Forms]:
    """Return the forms of each parameter of a request. The one most often rejected comes first."""
    counted, uncounted = replies.schema(request.space, request.count), replies.schema(request.space, None)
    formats = [
        {"type": "json_schema", "json_schema": {"name": "candidates", "strict": True, "schema": counted}},
        {"type": "json_schema", "json_schema": {"name": "candidates", "strict": True, "schema": uncounted}},
        {"type": "json_schema", "json_schema": {"name": "candidates", "schema": uncounted}},
        {"type": "json_object"},
    ]
    return {
        "format": [{"response_format": form} for form in formats],
        "seed": [{"seed": seed}],
        "limit": limit(request.max_tokens),
        "temperature": [{"temperature": request.temperature}],
    }


def limit(tokens: int) -> Forms:
    """The older name comes first, because a server that does not know the newer may ignore it and never stop."""
    return [{"max_tokens": tokens}, {"max_completion_tokens": _REASONING * tokens}]


def named_in(error: str, offered: list[str]) -> str | None:
    """Return the first of the offered parameters that an error's text points to."""
    return next((name for name in offered if re.search(_NAMES[name], error, re.IGNORECASE)), None)
