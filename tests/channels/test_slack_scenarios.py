import httpx
import pytest

from tests.fakes.slack import FakeSlack
from tests.harness.waiting import until


@pytest.fixture
def slack(request):
    with FakeSlack(getattr(request, "param", "webhook")) as fake:
        yield fake


@pytest.fixture
def app(slack, deploy):
    app = deploy(channels={"work": slack.settings() | {"allow": ["*"]}}, agents={"echo": {"kind": "echo"}})
    app.start()
    return app


def deliver(app, slack, event, tries=0):
    headers, body = slack.webhook_request(event, tries)
    httpx.post(f"{app.url}/hooks/work", headers=headers, content=body, verify=False).raise_for_status()


def test_an_event_with_the_retry_header_that_was_never_seen_is_answered_once(app, slack):
    slack.fail("auth.test", "error", times=100)
    said, last = slack.say("U1", "hello"), slack.say("U1", "goodbye")
    bare = said.events[0] | {"authorizations": []}
    deliver(app, slack, bare, tries=1)
    slack.wait_for(said.chat, "hello")
    deliver(app, slack, bare, tries=2)
    deliver(app, slack, last.events[0])
    slack.wait_for(said.chat, "goodbye")
    assert slack.texts(said.chat) == ["hello", "goodbye"]


def test_message_and_app_mention_for_one_ts_make_one_turn_in_either_order(app, slack):
    for order in (list, reversed):
        said = slack.say("U1", "hello", chat := slack.group(), mention=True)
        last = slack.say("U1", "goodbye", chat, thread=said.id)
        assert [event["event"]["type"] for event in said.events] == ["message", "app_mention"]
        for event in (*order(said.events), *last.events):
            deliver(app, slack, event)
        slack.wait_for(chat, "goodbye")
        assert [posted.thread for posted in slack.posted(chat)] == [said.id, said.id]
    assert len(app.requests()) == 4


@pytest.mark.parametrize("slack", ["socket"], indirect=True)
def test_messages_that_slack_does_not_send_again_are_answered_from_history(app, slack):
    slack.replays = False
    until(lambda: slack.sockets)
    chat = slack.say("U1", "before").chat
    slack.wait_for(chat, "before")
    app.wait_for_sends()
    app.kill_all()
    until(lambda: not slack.sockets)
    for text in ("one", "two"):
        slack.say("U1", text)
    app.start()
    slack.wait_for(chat, "two")
    assert slack.texts(chat) == ["before", "one", "two"]
