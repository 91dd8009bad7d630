"""Checks what a model passes to a tool."""

import re
from contextlib import suppress
from typing import Any

import orjson
from jsonschema import Draft202012Validator
from jsonschema.exceptions import UnknownType, best_match
from jsonschema.validators import validator_for
from pydantic_core import from_json
from referencing import Registry
from referencing.exceptions import Unresolvable

from core.agents.protocol import Json

NO_REMOTE_SCHEMAS: Registry[Any] = Registry()  # by default a `$ref` to a URL is fetched


def parsed(text: str) -> Json | None:
    """None unless the text is a JSON object that can be stored and sent on unchanged."""
    with suppress(ValueError, TypeError):
        arguments = from_json(text, allow_inf_nan=False)
        if isinstance(arguments, dict) and orjson.loads(orjson.dumps(arguments)) == arguments:
            return arguments
    return None


def fault(arguments: Json, schema: Json) -> str | None:
    """What is wrong with them. If the schema is what is wrong, the tool's server is left to judge."""
    with suppress(Unresolvable, UnknownType, re.error, TypeError, AttributeError, RecursionError):
        validator = validator_for(schema, Draft202012Validator)(schema, registry=NO_REMOTE_SCHEMAS)
        if error := best_match(validator.iter_errors(arguments)):
            return f"{error.json_path}: {error.message}"[:1000]
    return None
