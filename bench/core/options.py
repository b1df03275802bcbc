"""Typed options of a component."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from bench.core.errors import InputError, suggest


def quiet_field(default: Any, **limits: Any) -> Any:
    """An option that is left out of job keys while it has its default, so that adding it redoes no stored work."""
    return Field(default=default, exclude_if=lambda value: value == default, **limits)


class Options(BaseModel):
    """Base of a component's nested `Options` class: pydantic fields, each described by the docstring under it."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, protected_namespaces=(), coerce_numbers_to_str=True
    )

    @classmethod
    def resolve(cls, owner: str, given: Mapping[str, Any], defaults: Mapping[str, Any]) -> Self:
        """Check what the user gave for `owner`, and fill in the rest."""
        values = dict(defaults)
        for typed, value in given.items():
            key = typed.replace("-", "_")
            if key not in cls.model_fields:
                hint = suggest(key, cls.model_fields) if cls.model_fields else "It takes no options."
                raise InputError(f"{owner} has no option {typed!r}. {hint}")
            values[key] = cls._read(key, value) if isinstance(value, str) else value
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(_explained(owner, error)) from None

    @classmethod
    def _read(cls, key: str, text: str) -> Any:
        """The first reading of `text` that suits the field: null, the text itself, or JSON."""
        readings: list[Any] = [None, text] if text == "null" else [text]
        with suppress(ValueError):
            readings.append(json.loads("null" if text.lower() == "none" else text))
        annotation: Any = cls.model_fields[key].annotation
        adapter = TypeAdapter(annotation)
        for reading in readings:
            with suppress(ValueError):
                return adapter.validate_python(reading)
        return text

    def plain(self) -> dict[str, Any]:
        """The options as strict JSON values."""
        return dict(plain(self.model_dump(mode="python")))


def plain(value: Any) -> Any:
    """`value` as strict JSON: infinities, paths and the like become strings, and sets are sorted."""
    if isinstance(value, BaseModel):
        return plain(value.model_dump(mode="python"))
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted((plain(item) for item in value), key=str)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if value is None or type(value) in (bool, int, float, str):
        return value
    return TypeAdapter(Any).dump_python(value, mode="json")


def _explained(owner: str, error: ValidationError) -> str:
    first = error.errors()[0]
    if not first["loc"]:
        return f"{owner}: {first['msg'].removeprefix('Value error, ')}."
    key = first["loc"][0]
    if first["type"] == "missing":
        return f"{owner} needs the option {key!r}. Write {owner}:{key}=VALUE."
    wanted = [
        problem["msg"].removeprefix("Input should be ").removeprefix("Value error, ").split(", unable to")[0]
        for problem in error.errors()
        if problem["loc"][:1] == (key,)
    ]
    return f"{owner}: {key}={first['input']!r} is not valid. Expected {', or '.join(wanted)}."
