"""Writes the first `replyq.toml`, and adds its secrets to `.env`."""

import io
import json
import os
import secrets
import tomllib
from collections.abc import Sequence
from pathlib import Path

import click
import dotenv

from config.errors import ConfigError
from config.files import read_text, validated
from config.loading import put_variable, with_provider
from config.settings import Settings

# What each platform needs in its outbound mode, and where to get it.
NEEDS = {
    "telegram": {"token": "The bot's token, from @BotFather"},
    "slack": {"token": "The bot token (xoxb-...)", "app_token": "The app-level token (xapp-...)"},
    "feishu": {"app_id": "The app id (cli_...)", "app_secret": "The app secret"},
    "discord": {"token": "The bot's token, from the developer portal"},
    "matrix": {"api_url": "The homeserver's URL", "token": "The bot account's access token"},
}
SECRETS = ("token", "app_token", "app_secret")
COMPOSE_SECRETS = ("POSTGRES_PASSWORD", "REDIS_PASSWORD", "REPLYQ_API_TOKEN", "REPLYQ_FLOWER__PASSWORD")


def interview(given: dict[str, str], platforms: Sequence[str]) -> dict[str, str]:
    answers = dict(given)

    def ask(name: str, question: str, *, hidden: bool = False) -> None:
        if name not in answers:
            answers[name] = click.prompt(question, default="", show_default=False, hide_input=hidden).strip()

    ask("model", "Model (openai:NAME, anthropic:NAME or ollama:NAME; blank for an echo bot)")
    if answers["model"] and not answers["model"].startswith(("anthropic:", "ollama:")):
        ask("base_url", "Its base URL (blank for OpenAI's own)")
    if answers["model"] and not answers["model"].startswith("ollama:"):
        ask("api_key", "Its API key (hidden; blank to add it later)", hidden=True)
    if "channel" not in answers:
        answers["channel"] = click.prompt("Chat platform", "none", type=click.Choice([*platforms, "none"]))
    for name, question in NEEDS.get(answers["channel"], {}).items():
        ask(name, question + " (hidden; blank to add it later)" * (name in SECRETS), hidden=name in SECRETS)
    return {name: value for name, value in answers.items() if value and (name, value) != ("channel", "none")}


def write_starter(path: Path, answers: dict[str, str], allow: Sequence[str], compose: bool) -> list[str]:
    """Returns the variables that are still to be filled in."""
    variables = _variables(answers)
    text = "\n".join(
        ["# Secrets are in .env. Every other setting is in docs/configuration.md.", *_tables(answers, allow)]
    )
    data = tomllib.loads(text)
    for name, value in variables.items():
        if name.startswith("REPLYQ_"):
            put_variable(data, name, value or "1:blank")
    validated(Settings, data, lambda place: "")
    dotenv_path = path.parent / ".env"
    present = dotenv.dotenv_values(stream=io.StringIO(read_text(dotenv_path))) if dotenv_path.exists() else {}
    if compose:
        variables |= {name: secrets.token_hex(20) for name in COMPOSE_SECRETS if not present.get(name)}
    for name, value in variables.items():
        if value or not (name in present or os.environ.get(name)):
            dotenv_path.touch(mode=0o600)
            dotenv.set_key(dotenv_path, name, value, encoding="utf-8")
    path.write_text(text + "\n", encoding="utf-8")
    return [
        name for name, value in variables.items() if not (value or present.get(name) or os.environ.get(name))
    ]


def _variables(answers: dict[str, str]) -> dict[str, str]:
    variables: dict[str, str] = {}
    provider = answers.get("model", "").partition(":")[0]
    if "base_url" in answers or provider == "ollama":
        variables |= {"REPLYQ_AGENTS__ASSISTANT__API_KEY": answers["api_key"]} if "api_key" in answers else {}
    elif provider:
        variables[f"{provider.upper()}_API_KEY"] = answers.get("api_key", "")
    channel = answers.get("channel", "")
    needed = [name for name in NEEDS.get(channel, ()) if name in SECRETS]
    for name in (*SECRETS, "app_id", "api_url"):
        if name in answers and not (name in NEEDS.get(channel, ()) or (channel and name == "api_url")):
            raise ConfigError(f"--{name.replace('_', '-')} needs a --channel that uses it")
    return variables | {f"REPLYQ_CHANNELS__{channel}__{name}".upper(): answers.get(name, "") for name in needed}


def _tables(answers: dict[str, str], allow: Sequence[str]) -> list[str]:
    def given(*names: str) -> list[str]:
        return [
            f"{name} = {json.dumps(answers[name], ensure_ascii=False)}" for name in names if name in answers
        ]

    lines = ["", "[agents.assistant]"]
    if "model" in answers:
        answers = answers | {"model": with_provider(answers["model"], answers.get("base_url"))}
        lines += ['kind = "model"', *given("model", "base_url")]
        lines += ['instructions = "You are a helpful assistant. Answer briefly."']
    elif "base_url" in answers or "api_key" in answers:
        raise ConfigError("--base-url and --api-key need --model")
    else:
        lines += ['kind = "echo"  # For a model: kind = "model", and a line like model = "openai:NAME".']
    if channel := answers.get("channel"):
        lines += ["", f"[channels.{channel}]", f'kind = "{channel}"', *given("app_id", "api_url")]
        lines += ["# Sender ids. Anyone else gets a code, for `replyq pair accept CODE`."]
        lines += [f"allow = {json.dumps(list(allow), ensure_ascii=False)}"]
    return lines
