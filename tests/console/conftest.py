import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from core.store import search
from tests.conftest import absent
from tests.fakes.tool_server import ToolServer

expect.set_options(timeout=30_000)


def link_of(server):
    return re.search(r"http\S+/sign-in\S+", server.err)[0]


def search_in_tiny_stretches():
    """Makes a small store take as many calls as a large one."""
    search.STRETCH, search.SECONDS = 20, 0


# Not for the session: while Playwright runs, no other event loop can in this thread.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        absent("chromium is not installed; run .ci/install-console")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def console(browser):
    """`console(app)` starts replyq, and opens the link that it prints.

    The test fails on a script error, a breach of the CSP, or a request to anywhere else.
    """
    contexts, faults = [], []

    def open_(app, prepare=None, **options):
        app.server = app.start(prepare=prepare)
        contexts.append(browser.new_context(base_url=app.url, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(app.url) or faults.append(sent.url))
        page.goto(link_of(app.server))
        return page

    yield open_
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    with ToolServer(tmp_path_factory.mktemp("tools")).over_http() as server:
        yield server


@pytest.fixture
def desk(bot, model, tools):
    """Like `bot`, and its agent has the test tools."""
    agents = {"assistant": model.settings(tools=["ops"])}
    yield lambda **settings: bot(agents=agents, tools={"ops": tools.settings()}, **settings)
    tools.reset()
