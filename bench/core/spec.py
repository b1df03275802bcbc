"""The notation `NAME:key=value,key=value`, and stacks of it joined by `@`."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bench.core.errors import InputError

_OPTION = re.compile(r"""\s*([\w-]+)\s*=\s*("(?:[^"\\]|\\.)*"|'[^']*'|[^,@"'][^,@]*|)\s*""")
# A colon opens the options unless it belongs to a Windows drive.
_NAME = re.compile(r"\s*((?:[A-Za-z]:[\\/])?[^:@]*)")
_NAME_WITH_AT = re.compile(r"\s*((?:[A-Za-z]:[\\/])?[^:]*)")


@dataclass(frozen=True)
class Spec:
    """A component as the user named it. Options from the command line are still strings."""

    name: str
    options: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        pairs = ",".join(f"{key}={_written(value)}" for key, value in sorted(self.options.items()))
        return f"{self.name}:{pairs}" if pairs else self.name


def _written(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
    if text != text.strip() or not text or re.search(r"""[,@"']""", text):
        return json.dumps(text, ensure_ascii=False)
    return text


def _unquoted(value: str) -> str:
    if value.startswith('"'):
        try:
            return str(json.loads(value))
        except ValueError:
            return value[1:-1]
    return value[1:-1] if value.startswith("'") else value.strip()


def parse_stack(text: str, name_pattern: re.Pattern[str] = _NAME) -> list[Spec]:
    """The components of `first@second`, front first."""
    problem = InputError(
        f"Cannot read {text!r}. Write NAME or NAME:key=value,key=value, with quotes around a value that holds , or @."
    )
    specs, at = [], 0
    while True:
        name = name_pattern.match(text, at)
        if not name or not name[1].strip():
            raise problem
        at = name.end()
        options: dict[str, str] = {}
        while text[at : at + 1] == ("," if options else ":"):
            option = _OPTION.match(text, at + 1)
            if not option:
                raise problem
            if option[1] in options:
                raise InputError(f"{text!r} sets {option[1]!r} twice. To try several values, name it once for each.")
            options[option[1]], at = _unquoted(option[2]), option.end()
        specs.append(Spec(name[1].strip(), options))
        if at == len(text):
            return specs
        if text[at] != "@":
            raise problem
        at += 1


def parse_spec(text: str) -> Spec:
    """One component. Its name may be a path that holds `@`."""
    first, *rest = parse_stack(text, _NAME_WITH_AT)
    if rest:
        raise InputError(f"Only defenses can be stacked, so {text!r} cannot be read. Put quotes around a value with @.")
    return first
