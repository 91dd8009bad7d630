"""Settings come from the environment, then `.env`, then the TOML file."""

import contextlib
import io
import json
import os
import secrets
import tempfile
from pathlib import Path
from typing import Any

from dotenv.parser import parse_stream

from config.agents.model import PROVIDERS
from config.errors import ConfigError
from config.files import Place, read_text, read_toml, validated
from config.settings import Settings

PREFIX = "REPLYQ_"
CONFIG_VARIABLE = "REPLYQ_CONFIG"
DEFAULT_FILE = Path("replyq.toml")
CASE_SENSITIVE_TABLES = ("env", "headers")


def config_path(given: Path | None) -> Path | None:
    named = given or os.environ.get(CONFIG_VARIABLE)
    return Path(named) if named else DEFAULT_FILE if DEFAULT_FILE.exists() else None


def load_settings(
    given: Path | None = None, *, model: str | None = None, base_url: str | None = None
) -> Settings:
    path = config_path(given)
    data = read_toml(path) if path else {}
    folder = path.parent if path else Path()
    for dotenv in (folder / ".env", Path(".env")):
        _export(dotenv)
    variables = {
        put_variable(data, name, value): name
        for name, value in sorted(os.environ.items())
        if name.upper().startswith(PREFIX) and name != CONFIG_VARIABLE and value
    }
    if model or base_url:
        _attach_model(data, model, base_url)
    # Relative to the file, so that a command finds the same store from any folder.
    data["data_dir"] = (
        (folder / Path(name).expanduser()) if isinstance(name := data.get("data_dir", ".replyq"), str) else name
    )

    def source(place: Place) -> object:
        exact = (name for key, name in variables.items() if place and key == place[: len(key)])
        return next(exact, path)

    return validated(Settings, data, source)


def _export(dotenv: Path) -> None:
    """Into the environment, since model SDKs look for their keys there. `$` is never expanded."""
    if not dotenv.is_file():
        return
    values = {}
    for line in parse_stream(io.StringIO(read_text(dotenv))):
        if line.error or (line.key and (line.value is None or "\0" in line.key + line.value)):
            text = line.original.string
            number = line.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            raise ConfigError(f"{dotenv}: line {number} is not NAME=value")
        if line.key and line.value:
            if line.value[0] in "“‘":
                raise ConfigError(f"{dotenv}: {line.key} is in curly quotes; use straight ones, or none")
            values[line.key] = line.value
    for name, value in values.items():
        os.environ[name] = os.environ.get(name) or value


def put_variable(data: dict[str, Any], variable: str, value: str) -> Place:
    """REPLYQ_CHANNELS__MY_BOT__TOKEN sets channels.my-bot.token. A list or a table is written as JSON."""
    place: list[str] = []
    table, words = data, variable[len(PREFIX) :].split("__")
    for depth, word in enumerate(words, 1):
        plain = word if place and place[-1] in CASE_SENSITIVE_TABLES else word.lower()
        place.append(next((key for key in table if key.upper().replace("-", "_") == word.upper()), plain))
        if depth < len(words) and not isinstance(table := table.setdefault(place[-1], {}), dict):
            raise ConfigError(f"{variable}: {'.'.join(place)} is not a table")
    table[place[-1]] = value
    if value.lstrip().startswith(("[", "{")) and not set(place[:-1]) & set(CASE_SENSITIVE_TABLES):
        with contextlib.suppress(ValueError, RecursionError):
            table[place[-1]] = json.loads(value)
    return tuple(place)


def with_provider(model: str, base_url: str | None) -> str:
    """At a URL of the user's own, a bare name means an OpenAI-compatible server."""
    return f"openai:{model}" if base_url and model.partition(":")[0] not in PROVIDERS else model


def _attach_model(data: dict[str, Any], model: str | None, base_url: str | None) -> None:
    """`--model` and `--base-url` change the default agent, or make one."""
    agents = data.setdefault("agents", {})
    if not isinstance(agents, dict):
        return
    name = data.get("default_agent") or (next(iter(agents)) if len(agents) == 1 else "model")
    agent = agents.get(name)
    if not (isinstance(agent, dict) and agent.get("kind") == "model"):
        if not model:
            raise ConfigError("--base-url needs --model")
        agent = agents[name] = {"kind": "model"}
    if model:
        model = with_provider(model, base_url)
        if str(agent.get("model", model)).partition(":")[0] != model.partition(":")[0]:
            agent.pop("base_url", None)
            agent.pop("api_key", None)  # one provider's key must not reach another
        agent["model"] = model
    if base_url:
        if agent.get("base_url") != base_url:
            agent.pop("api_key", None)
        agent["base_url"] = base_url
    data["default_agent"] = name


def api_token(settings: Settings) -> str:
    return settings.api_token.get_secret_value() if settings.api_token else _generated(settings, "api_token")


def flower_password(settings: Settings) -> str:
    password = settings.flower.password
    return password.get_secret_value() if password else _generated(settings, "flower_password")


def _generated(settings: Settings, name: str) -> str:
    path = settings.data_dir / name
    if not path.exists():
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Linked into place whole, with mode 0600, so that processes that start together agree on one.
        with (
            tempfile.NamedTemporaryFile("w", dir=settings.data_dir) as draft,
            contextlib.suppress(FileExistsError),
        ):
            print(secrets.token_urlsafe(32), file=draft, flush=True)
            os.link(draft.name, path)
    if not (secret := read_text(path).strip()):
        raise ConfigError(f"{path} is empty; delete it to have a new one made")
    return secret
