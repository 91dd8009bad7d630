"""Each stated limit, from just under it and from far over it, under a cap on memory and processor time."""

import socket
import zlib

import pytest

from tests.fakes.model import Hang, Say
from tests.fakes.platform import File
from tests.limits.capped import Allowance, cap


@pytest.fixture
def telegram(site):
    """Warm, so that no import is counted."""
    platform = site.platforms["telegram"]
    platform.wait_for(platform.say(platform.person(), "hello").chat, "re: hello")
    yield platform
    site.model.rule = None


def pdf(pages, content):
    """Each page draws the same compressed stream."""
    stream = zlib.compress(content)
    font = b"/Resources <</Font <</F <</Type /Font /Subtype /Type1 /BaseFont /Helvetica>>>>>>"
    kids = b" ".join(b"%d 0 R" % (4 + page) for page in range(pages))
    objects = [
        b"<</Type /Catalog /Pages 2 0 R>>",
        b"<</Type /Pages /Kids [%s] /Count %d>>" % (kids, pages),
        b"<</Length %d /Filter /FlateDecode>> stream\n%s\nendstream" % (len(stream), stream),
        *[b"<</Type /Page /Parent 2 0 R /MediaBox [0 0 200 50] /Contents 3 0 R %s>>" % font] * pages,
    ]
    body = b"".join(b"%d 0 obj %s endobj\n" % numbered for numbered in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + b"trailer <</Root 1 0 R>>\nstartxref\n1\n%%EOF\n"


def heard(site, telegram, file):
    """What the model gets for a message with this file, and what the chat shows afterwards."""
    site.model.rule = lambda request: "Read."
    chat = telegram.say(telegram.person(), "read this", files=[file]).chat
    telegram.wait_for(chat, "Read.", seconds=100)
    return site.model.texts[-1], "\n".join(telegram.texts(chat))


@pytest.mark.parametrize("path", ["/v1/messages", "/hooks/telegram", "/sign-in"])
def test_an_endless_body_is_refused_without_being_kept(site, path):
    with Allowance(site.server, megabytes=80, seconds=5):
        response = site.app.api.post(path, content=(b"x" * 1_000_000 for _ in range(120)))
    assert response.status_code in (413, 401, 403, 405)


def test_an_endless_header_is_refused_without_being_kept(site):
    with (
        Allowance(site.server, megabytes=50, seconds=5),
        socket.create_connection(("127.0.0.1", site.app.port)) as line,
    ):
        line.sendall(b"GET /healthz HTTP/1.1\r\nHost: x\r\nX-Long: ")
        with pytest.raises(OSError):
            for _ in range(60):
                line.sendall(b"x" * 1_000_000)


@pytest.mark.parametrize(
    "body", [b"[" * 900_000, b'{"a":' * 150_000, b"9" * 900_000], ids=["lists", "tables", "digits"]
)
def test_json_that_is_too_deep_or_too_long_to_parse_is_refused(site, telegram, body):
    headers, _ = telegram.webhook_request({}, 0)
    with Allowance(site.server, megabytes=50, seconds=3):
        for path in ("/v1/messages", "/hooks/telegram", "/hooks/feishu"):
            assert 400 <= site.app.api.post(path, headers=headers, content=body).status_code < 500


def test_a_message_just_under_the_body_limit_reaches_the_agent_whole(site, telegram):
    site.model.rule = lambda request: "Noted."
    with Allowance(site.server, megabytes=100, seconds=5):
        site.app.wait(site.app.send("word " * 199_000, "large"))
        site.app.wait(site.app.send("and now?", "large"))
    assert len(site.model.requests[-2].text) == 995_000


@pytest.mark.parametrize("kind", ["telegram", "slack", "discord", "feishu", "matrix"])
def test_an_answer_at_its_limit_arrives_whole(site, telegram, kind):
    platform = site.platforms[kind]
    site.model.rule = lambda request: ("x" * 999 + " ") * 999 + "the end"
    with Allowance(site.server, megabytes=150, seconds=10):
        chat = platform.say(platform.person(), "go on").chat
        platform.wait_for(chat, "the end", seconds=100)
    assert sum(text.count("x") for text in platform.texts(chat)) == 999 * 999


def test_an_answer_far_over_its_limit_is_cut_off_and_fails_visibly(site, telegram):
    site.model.rule = lambda request: Say(("x" * 99_999 + " ") * 500)
    with Allowance(site.server, megabytes=100, seconds=5):
        assert site.app.wait(site.app.send("go on", "endless"), "failed")["reason"] == "answer_too_long"


def test_a_text_file_at_the_size_limit_is_cut_and_the_agent_is_told(site, telegram):
    with Allowance(site.server, megabytes=150, seconds=5):
        text, _ = heard(site, telegram, File("big.txt", "text/plain", b"word " * 4_000_000))
    assert 200_000 < len(text) < 201_000 and "Cut here" in text


def test_a_file_over_the_size_limit_is_not_fetched_and_the_person_is_told(site, telegram):
    with Allowance(site.server, megabytes=15, seconds=3):
        _, shown = heard(site, telegram, File("big.txt", "text/plain", bytes(20_000_001)))
    assert "too large" in shown


def test_a_pdf_of_too_many_pages_is_cut_and_the_agent_is_told(site, telegram):
    with Allowance(site.server, megabytes=100, seconds=10):
        text, _ = heard(site, telegram, File("a.pdf", "application/pdf", pdf(2000, b"BT /F 9 Tf (leaf) Tj ET")))
    assert text.count("leaf") == 500 and "Cut here" in text


def test_a_small_pdf_that_unpacks_to_endless_work_is_given_up(site, telegram):
    bomb = pdf(500, b"0 0 m " * 10_000_000)
    assert len(bomb) < 200_000
    with Allowance(site.server, megabytes=300, seconds=30):
        _, shown = heard(site, telegram, File("a.pdf", "application/pdf", bomb))
    assert "I couldn't read" in shown


def test_a_flood_past_the_backlog_limit_is_refused_at_a_steady_cost(site, telegram):
    hang = Hang()
    site.model.rule = lambda request: hang
    body = {"conversation": "flood", "sender": "ann", "text": "again"}
    with Allowance(site.server, megabytes=30, seconds=10):
        codes = [site.app.api.post("/v1/messages", json=body).status_code for _ in range(300)]
    hang.release()
    assert codes.count(202) in (200, 201) and set(codes[201:]) == {429}


@pytest.mark.parametrize(
    ("text", "cause"),
    [("#" * 10_000_001, "it is over"), ("a = " + "[" * 1_000_000, "nested too deeply")],
    ids=["large", "deep"],
)
def test_a_settings_or_registry_file_past_its_limit_gets_one_line(site, tmp_path, text, cause):
    (file := tmp_path / "file.toml").write_text(text)
    for command in (("migrate", "--config", file), ("registry", "sync", file)):
        done = site.app.spawn(*command, prepare=cap).wait()
        assert done.code == 1 and cause in done.err and len(done.err.splitlines()) == 1, done.err
