"""Settings as people really type and save them."""

import os
import re
from unittest import mock

import pytest

from config.errors import ConfigError
from config.loading import load_settings
from config.wording import CHINESE, ENGLISH, placeholders

TELEGRAM = '[channels.my-bot]\nkind = "telegram"\n'


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(toml="", dotenv="", encoding="utf-8", environment=(), **options):
        (tmp_path / "replyq.toml").write_bytes(toml.encode(encoding))
        (tmp_path / ".env").write_bytes(dotenv.encode(encoding))
        with mock.patch.dict(os.environ, environment):
            return load_settings(**options)

    return load


def test_the_environment_beats_dotenv_which_beats_the_file(load):
    settings = load(
        "[server]\nport = 1\nhost = 'file'\n[worker]\nconcurrency = 3",
        "REPLYQ_SERVER__PORT=2\nREPLYQ_SERVER__HOST=dotenv",
        environment={
            "REPLYQ_SERVER__PORT": "3",
            "REPLYQ_RECOVERY__DELAYS": "[0.5, 1]",
            "REPLYQ_BROKER_URL": "",
        },
    )
    assert (settings.server.port, settings.server.host, settings.worker.concurrency) == (3, "dotenv", 3)
    assert (settings.recovery.delays, settings.broker_url) == ((0.5, 1), None)


def test_files_saved_on_windows_and_ids_without_quotes_work_like_clean_ones(load):
    toml = (TELEGRAM + "\nallow = [1001, -5]\n").replace("\n", "\r\n")
    dotenv = "export REPLYQ_CHANNELS__MY_BOT__TOKEN = 1:abc  # the bot\r\n\r\nREPLYQ_API_TOKEN='a${HOME}#b'\r\n"
    settings = load(toml, dotenv, encoding="utf-8-sig")
    channel = settings.channels["my-bot"]
    assert (channel.token.get_secret_value(), channel.allow) == ("1:abc", ("1001", "-5"))
    assert settings.api_token.get_secret_value() == "a${HOME}#b"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"toml": "databse_url = 'x'"}, "replyq.toml: databse_url: unknown key; did you mean 'database_url'?"),
        ({"toml": "[server]\nbroker_url = 'x'"}, "server.broker_url: this key does not belong here"),
        ({"toml": TELEGRAM + "tokn = '1:secret'"}, "channels.my-bot.tokn: unknown key; did you mean 'token'?"),
        ({"toml": TELEGRAM}, "channels.my-bot.token: missing"),
        ({"toml": TELEGRAM + "token = 'secret'"}, "channels.my-bot.token: must be the token"),
        ({"toml": TELEGRAM + "token = '1:secret'\nallow = '7'"}, "allow: must be a list"),
        ({"toml": TELEGRAM + "token = '1:secret'\nagent = 'x'"}, "there is no [agents.x]"),
        ({"toml": TELEGRAM + "token = '1:secret'\nnotices.help = '{p.upper}'"}, "help has no {p.upper}"),
        ({"toml": "[channels.a]\nkind = 'irc'"}, "channels.a: kind must be one of 'telegram'"),
        ({"toml": "[agents.a]\nmodel = 'openai:m'"}, "agents.a: missing its kind"),
        ({"toml": "database_url = 'mysql://u:secret@h'"}, "database_url: must look like postgresql://"),
        ({"toml": "\napi_token = “secret”"}, "line 2"),
        ({"toml": "[server]", "encoding": "utf-16"}, "save it as UTF-8"),
        ({"dotenv": "A=1\n\nB: secret\n"}, ".env: line 3 is not NAME=value"),
        ({"dotenv": "REPLYQ_SERVER__PORT=secret"}, "REPLYQ_SERVER__PORT: server.port: Input should be a valid"),
        ({"environment": {"REPLYQ_DATABASE": "secret"}}, "REPLYQ_DATABASE: database: unknown key"),
        ({"base_url": "http://127.0.0.1:1"}, "--base-url needs --model"),
    ],
)
def test_a_mistake_gets_one_line_that_names_the_key_and_the_fix_but_no_value(load, given, expected):
    with pytest.raises(ConfigError, match=re.escape(expected)) as caught:
        load(**given)
    assert "\n" not in str(caught.value)
    assert "secret" not in str(caught.value)


def test_a_key_does_not_follow_the_command_line_to_another_endpoint(load):
    toml = "[agents.a]\nkind = 'model'\nmodel = 'openai:m'\napi_key = 'k'\ninstructions = 'Be brief.'"
    assert load(toml, model="openai:other").agents["a"].api_key is not None
    moved = load(toml, model="local", base_url="http://127.0.0.1:1/v1").agents["a"]
    assert (moved.model, moved.api_key, moved.instructions) == ("openai:local", None, "Be brief.")


def test_the_store_is_found_beside_the_file_from_any_folder(load, tmp_path):
    (tmp_path / "bot").mkdir()
    (tmp_path / "bot" / "other.toml").touch()
    assert load(environment={"REPLYQ_CONFIG": "bot/other.toml"}).data_dir == tmp_path / "bot" / ".replyq"


def test_both_languages_have_the_same_lines_and_placeholders():
    assert {key: placeholders(line) for key, line in CHINESE.items()} == {
        key: placeholders(line) for key, line in ENGLISH.items()
    }
