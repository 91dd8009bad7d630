"""Whatever a webhook holds, it is taken or gets a 4xx. A 5xx would make the platform send it for ever."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.limits.capped import Allowance
from tests.limits.spoiling import JUNK, places, samples, spoiled

pytestmark = pytest.mark.parametrize("kind", ["telegram", "slack", "discord", "feishu", "matrix"])

ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=5,
)


def content_of(kind, event):
    return event[1] if kind == "discord" else event


def post_signed(site, kind, content):
    class Unchecked(dict):
        """The fakes look at an event's type before they sign it."""

        def __missing__(self, key):
            return None

    content = Unchecked(content) if isinstance(content, dict) else content
    if kind == "slack" and not isinstance(content, dict):
        content = Unchecked(event=content)
    headers, body = site.platforms[kind].webhook_request(("", content) if kind == "discord" else content, 0)
    return site.app.api.post(f"/hooks/{kind}", headers=headers, content=body)


def assert_still_serving(site, kind):
    platform = site.platforms[kind]
    platform.wait_for(platform.say(platform.person(), "still there?").chat, "re: still there?")
    assert '"exception"' not in site.server.err, site.server.err[-3000:]


def test_a_signed_event_with_any_one_field_spoiled_is_taken_or_refused(site, kind):
    @settings(max_examples=60)
    @given(st.integers(0, 1000), st.integers(0, 1000), st.sampled_from(JUNK) | ANY_JSON)
    def post(which, where, junk):
        events = samples(site.platforms[kind])
        event = content_of(kind, events[which % len(events)])
        place = (choices := list(places(event)))[where % len(choices)]
        response = post_signed(site, kind, spoiled(event, place, junk))
        assert response.status_code in (200, 400, 401), (place, response.text)

    post()
    assert_still_serving(site, kind)


def test_an_unsigned_call_is_refused_whatever_it_holds(site, kind):
    platform = site.platforms[kind]
    names = list(platform.webhook_request(samples(platform)[0], 0)[0])
    values = st.binary(max_size=40).map(lambda raw: bytes(byte for byte in raw if 32 < byte != 127))

    @settings(max_examples=20)
    @given(st.fixed_dictionaries(dict.fromkeys(names, values | st.just(b"9" * 5000))), st.binary(max_size=200))
    def post(headers, body):
        assert site.app.api.post(f"/hooks/{kind}", headers=headers, content=body).status_code in (400, 401)

    post()


def test_a_signed_event_of_great_depth_or_breadth_costs_little(site, kind):
    deep = []
    for _ in range(500):
        deep = [deep]
    with Allowance(site.server, megabytes=150, seconds=5):
        for event in samples(site.platforms[kind]):
            for ballast in (deep, [{}] * 50_000):
                response = post_signed(site, kind, content_of(kind, event) | {"ballast": ballast})
                assert response.status_code in (200, 400)
    assert_still_serving(site, kind)
