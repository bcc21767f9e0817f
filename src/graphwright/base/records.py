"""Frozen, validated values that round-trip through JSON: settings, architectures and messages."""

import dataclasses
import difflib
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar, dataclass_transform, get_args, get_type_hints

import pydantic

from graphwright.base.errors import InputError

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def record(cls: type[T]) -> type[T]:
    """Make a frozen dataclass that checks its fields against their annotations."""
    config = pydantic.ConfigDict(
        extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True, populate_by_name=True
    )
    return pydantic.dataclasses.dataclass(frozen=True, config=config)(cls)  # type: ignore[return-value]


def stored_as(key: str) -> Any:
    """Annotate a field that stored files know by another key."""
    return pydantic.Field(validation_alias=key, serialization_alias=key)


_adapter: Callable[[Any], pydantic.TypeAdapter[Any]] = cache(pydantic.TypeAdapter)


def to_json(value: Any) -> Any:
    return _adapter(type(value)).dump_python(value, mode="json", by_alias=True)


def to_plain(value: Any) -> Any:
    """Return JSON values, with any tensors left as they are."""
    return _adapter(type(value)).dump_python(value, by_alias=True)


def from_json(cls: type[T], data: Any, what: str) -> T:
    """Build a record from plain data. ``what`` names the data in the error."""
    try:
        return _adapter(cls).validate_python(data)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        name = ".".join(map(str, problem["loc"]))
        value = "" if isinstance(problem["input"], dict) else f"={problem['input']!r}"
        reason = problem["msg"].removeprefix("Value error, ")
        subject = f"{what} {name}{value}" if name else what.removesuffix("'s")
        raise InputError(f"{subject} is not valid: {reason[0].lower()}{reason[1:]}.") from None


def with_settings(defaults: T, changes: Mapping[str, Any]) -> T:
    """Return the settings with a user's changes, which may be text as typed after ``--set``."""
    if not isinstance(changes, Mapping):
        raise InputError(f"the settings are a {type(changes).__name__}.\nGive a dict of names and values.")
    values = to_json(defaults)
    for name, value in changes.items():
        if name not in values:
            close = difflib.get_close_matches(name, values, n=1)
            hint = f' Did you mean "{close[0]}"?' if close else ""
            raise InputError(f'unknown setting "{name}".{hint}\nThe settings here are: {", ".join(values)}.')
        if isinstance(value, str) and value.lower() == "none":
            words = get_args(get_type_hints(type(defaults))[name])
            value = "none" if "none" in words else None
        values[name] = value
    return from_json(type(defaults), values, "the setting")
