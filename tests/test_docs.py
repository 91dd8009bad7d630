"""The commands, settings and links in the docs are real."""

import re
import shlex
import tomllib
from pathlib import Path

import click
import pytest
from pydantic import ValidationError

from config.registry import Project
from config.settings import Settings
from replyq.cli import main

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE)


def mistakes_in_settings(text):
    data = tomllib.loads(text)
    try:
        (Project if "project" in data else Settings).model_validate(data)
    except ValidationError as error:
        # An example may name a table that another example defines.
        return [problem for problem in error.errors() if "there is no [" not in problem["msg"]]
    return []


def mistakes_in_command(line):
    command, words = main, shlex.split(line, comments=True)[1:]
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        if (command := command.commands.get(words.pop(0))) is None:
            return [line]
    known = {"--help", *(name for parameter in command.params for name in parameter.opts)}
    return [line for word in words if word.startswith("--") and word.partition("=")[0] not in known]


@each_page
def test_settings_examples_load(page):
    assert [mistake for text in blocks(page, "toml") for mistake in mistakes_in_settings(text)] == []


@each_page
def test_commands_and_their_options_exist(page):
    lines = re.findall(r"`(replyq [^`]+)`", page.read_text())
    lines += [
        line for text in blocks(page, "sh") for line in re.findall(r"^replyq [^|>\n\\]+", text, re.MULTILINE)
    ]
    assert [mistake for line in lines if "→" not in line for mistake in mistakes_in_command(line)] == []


@each_page
def test_links_and_source_paths_lead_somewhere(page):
    text = page.read_text()
    broken = re.findall(r"`((?:replyq|tasks|core|config|tests|bench)/[\w/.]*)`", text)
    broken = [path for path in broken if not (ROOT / path).exists()]
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_documented_defaults_are_the_defaults():
    tables = [tomllib.loads(text) for text in blocks(ROOT / "docs/configuration.md", "toml")]
    documented = next(table for table in tables if "worker" in table) | next(t for t in tables if "limits" in t)
    assert Settings.model_validate(documented) == Settings()
