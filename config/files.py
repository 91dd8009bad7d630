"""Reads the files that people type, and turns each mistake into one line that names its place and the fix."""

import difflib
import tomllib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from config.errors import ConfigError

M = TypeVar("M", bound=BaseModel)
Place = tuple[str | int, ...]

LARGEST_FILE = 10_000_000
MOST_PROBLEMS = 5


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise ConfigError(f"{path}: it is over {LARGEST_FILE:,} bytes")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: it is not UTF-8 text; save it as UTF-8") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        hint = '; text needs straight quotes, like "this"' * str(error).startswith("Invalid value")
        raise ConfigError(f"{path}: not valid TOML: {error}{hint}") from None
    except RecursionError:
        raise ConfigError(f"{path}: it is nested too deeply") from None


def validated(model: type[M], data: dict[str, Any], source: Callable[[Place], object]) -> M:
    """`source` names where the value at a place came from."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        # A mistyped key is also a missing one, and the first is the better clue.
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    lines = []
    for problem in problems[:MOST_PROBLEMS]:
        place = _without_kinds(problem["loc"], data)
        key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")
        lines.append(": ".join(str(part) for part in (source(place), key, _advice(model, problem)) if part))
    raise ConfigError(" | ".join(lines))


def _without_kinds(location: Sequence[str | int], data: Any) -> Place:
    """Pydantic puts a table's `kind` into the location, where it would read as a key."""
    place: list[str | int] = []
    for part in location:
        if isinstance(data, dict) and part == data.get("kind") and len(place) == 2:
            data = {key: value for key, value in data.items() if key != "kind"}
        elif part != "[key]":
            place.append(part)
            data = data.get(part) if isinstance(data, dict) else None
    return tuple(place)


def _advice(model: type[BaseModel], problem: ErrorDetails) -> str:
    context = problem.get("ctx", {})
    match problem["type"]:
        case "extra_forbidden":
            key, known = str(problem["loc"][-1]), set(_keys(model))
            if key in known:
                return "this key does not belong here; move it under its own [table], or above the first one"
            close = difflib.get_close_matches(key.lower(), known, 1)
            return "unknown key; " + (f"did you mean {close[0]!r}?" if close else "remove it")
        case "missing":
            return "missing; add it" + ", or set it in .env" * (problem["loc"][0] == "channels")
        case "union_tag_not_found":
            return 'missing its kind; add a line like kind = "..."'
        case "union_tag_invalid":
            return f"kind must be one of {context['expected_tags']}"
        case "tuple_type" | "list_type":
            return 'must be a list, like ["a", "b"]'
        case "dict_type" | "model_type" | "model_attributes_type":
            return "must be a table"
        case "string_pattern_mismatch":
            return "a name may hold only letters, digits, - and _"
    return problem["msg"].removeprefix("Value error, ")


def _keys(annotation: Any) -> Iterator[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield name
            yield from _keys(field.annotation)
    for argument in get_args(annotation):
        yield from _keys(argument)
