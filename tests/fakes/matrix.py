"""A Matrix homeserver, as far as replyq uses one, for the faults that Synapse cannot be made to have."""

import asyncio
import contextlib
import html
import json
import re
import time
from collections import defaultdict

from aiohttp import web

from tests.fakes.platform import FakePlatform, Posted, on_loop

TOKEN = "matrix-token"
SECRET = "matrix-secret"
BOT = "@replyq:fake"
ENVELOPE_BYTES = 900
STYLES = {"<strong>": "bold", "<a href": "link", "<code": "code", "<table>": "table"}


class Refusal(Exception):
    def __init__(self, status, errcode, **more):
        self.response = web.json_response({"errcode": errcode, "error": errcode, **more}, status=status)


def shown(content, raw):
    """What a reader gets from a message's content, as fields of `Posted`."""
    markup = content.get("formatted_body", "")
    text = html.unescape(re.sub("<[^>]*>", "", markup)) if markup else content["body"]
    if "m.mentions" in raw:
        pings = raw["m.mentions"].get("user_ids", []) + ["@room"] * raw["m.mentions"].get("room", False)
    else:
        pings = re.findall(r"@room|@\w+:\w+", raw["body"])
    styles = {style for tag, style in STYLES.items() if tag in markup}
    return {"text": text, "pings": pings, "styles": styles, "raw": raw}


class FakeMatrix(FakePlatform):
    """What people write before the bot's very first sync waits for it."""

    kind = "matrix"
    modes = ("sync", "webhook")
    has_buttons = False
    has_albums = False

    def __init__(self, mode=None):
        super().__init__(mode)
        self.stream = []  # a sync token is a position in it
        self.events = {}
        self.members = defaultdict(set)  # besides the bot
        self.invites = set()
        self.transactions = {}
        self.acknowledged = 0
        self.more = asyncio.Event()

    def settings(self):
        secret = {"webhook_secret": SECRET} if self.mode == "webhook" else {}
        return {"kind": "matrix", "token": TOKEN, "mode": self.mode, "api_url": self.url, **secret}

    def person_id(self, number):
        return f"@person{number}:fake"

    def message_id(self, number):
        return f"$event/{number}"

    def direct(self, person):
        self.members[room := f"!{person[1:]}"].add(person)
        return room

    def new_group(self, number):
        self.members[room := f"!group{number}:fake"] |= {"@one:fake", "@two:fake"}
        return room

    @on_loop
    def new_thread(self, chat):
        return self.happen(chat, "@one:fake", "m.room.message", {"msgtype": "m.text", "body": "A topic"})

    @on_loop
    def invite(self, person):
        self.invites.add(room := self.direct(person))
        self.happen(room, person, "m.room.member", {"membership": "invite"}, state_key=BOT)
        return room

    @on_loop
    def happen(self, room, sender, kind, content, **more):
        self.emit(room, [event := self.event(room, sender, kind, content, **more)])
        return event["event_id"]

    # Events.

    def event(self, room, sender, kind, content, **more):
        event = {
            "event_id": self.message_id(next(self.numbers)),
            "room_id": room,
            "sender": sender,
            "type": kind,
            "content": content,
            "origin_server_ts": int(time.time() * 1000),
            **more,
        }
        self.events[event["event_id"]] = event
        return event

    def text(self, said):
        content = {"msgtype": "m.notice" if said.bot else "m.text", "body": said.text, "m.mentions": {}}
        if said.mention:
            pill = f'<a href="https://matrix.to/#/{BOT}">Replyq</a>: {html.escape(said.text)}'
            content |= {
                "body": f"Replyq: {said.text}",
                "formatted_body": pill,
                "m.mentions": {"user_ids": [BOT]},
            }
        return content

    def message_events(self, said):
        self.members[said.chat].add(said.sender)
        content = self.text(said)
        if said.quote or said.thread:
            relation = {"m.in_reply_to": {"event_id": said.quote.id if said.quote else said.thread}}
            thread = {"rel_type": "m.thread", "event_id": said.thread, "is_falling_back": not said.quote}
            content["m.relates_to"] = relation | (thread if said.thread else {})
        for file in said.files[:1]:
            content |= {
                "msgtype": "m.image" if file.media_type.startswith("image/") else "m.file",
                "body": content["body"] or file.name,
                "filename": file.name,
                "url": f"mxc://fake/{file.id}",
                "info": {"mimetype": file.media_type, "size": len(file.data)},
            }
        return [self.event(said.chat, said.sender, "m.room.message", content, event_id=said.id)]

    def edit_events(self, said, changed):
        relation = {"rel_type": "m.replace", "event_id": said.id}
        content = {"body": f"* {said.text}", "m.new_content": self.text(said), "m.relates_to": relation}
        return [self.event(said.chat, said.sender, "m.room.message", content)]

    def delete_events(self, said):
        self.events[said.id]["content"] = {}
        return [self.event(said.chat, said.sender, "m.room.redaction", {"redacts": said.id})]

    def emit(self, chat, events):
        self.stream += events
        super().emit(chat, events)

    def push(self, event):
        self.more.set()

    def webhook_request(self, event, tries):
        return {"Authorization": f"Bearer {SECRET}"}, json.dumps({"events": [event]}).encode()

    # The API.

    def routes(self):
        return [web.route("*", "/_matrix/client/{path:.*}", self.handle)]

    def error_response(self, fault):
        if fault.kind == "limit":
            return Refusal(429, "M_LIMIT_EXCEEDED", retry_after_ms=int(fault.seconds * 1000)).response
        return (Refusal(403, "M_FORBIDDEN") if fault.kind == "refuse" else Refusal(500, "M_UNKNOWN")).response

    async def handle(self, request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return Refusal(401, "M_UNKNOWN_TOKEN").response
        body = await request.json() if request.can_read_body else request.query
        match request.url.parts[3:]:
            case ["v3", "account", "whoami"]:
                return web.json_response({"user_id": BOT})
            case ["v3", "sync"]:
                return web.json_response(await self.sync(body))
            case ["v1", "media", "download", "fake", file]:
                return await self.serve_file(request, file)
            case ["v3", "rooms", room, *call]:

                def act():
                    try:
                        return web.json_response(self.perform(room, call, body))
                    except Refusal as refusal:
                        return refusal.response

                return await self.attend(request, "edit" if "m.new_content" in body else call[0], room, act)
        return Refusal(404, "M_UNRECOGNIZED").response

    async def sync(self, query):
        if "since" not in query:
            return {"next_batch": "0"}
        since, limit = int(query["since"]), json.loads(query["filter"])["room"]["timeline"]["limit"]
        self.unacknowledged -= max(0, since - self.acknowledged)
        self.acknowledged = max(self.acknowledged, since)
        if since == len(self.stream):
            self.more.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.more.wait(), int(query["timeout"]) / 1000)
        news = defaultdict(list)
        for event in self.stream[since:]:
            news[event["room_id"]].append(event)
        invited = {event["room_id"] for event in self.stream[since:] if event.get("state_key") == BOT}
        joined = {
            room: {"timeline": {"events": events[-limit:], "limited": len(events) > limit}}
            for room, events in news.items()
            if room not in self.invites
        }
        rooms = {"join": joined, "invite": {room: {} for room in invited & self.invites}}
        return {"next_batch": str(len(self.stream)), "rooms": rooms}

    def perform(self, room, call, body):
        if room not in self.members or (room in self.invites and call != ["join"]):
            raise Refusal(403, "M_FORBIDDEN")
        match call:
            case ["join"] if room in self.invites:
                self.invites.remove(room)
                self.happen(room, BOT, "m.room.member", {"membership": "join"}, state_key=BOT)
            case ["joined_members"]:
                names = {user: f"Person {user}" for user in self.members[room]} | {BOT: "Replyq"}
                return {"joined": {user: {"display_name": name} for user, name in names.items()}}
            case ["messages"]:
                return self.page(room, body)
            case ["event", event_id]:
                if event_id not in self.events:
                    raise Refusal(404, "M_NOT_FOUND")
                return self.events[event_id]
            case ["send", "m.room.message", transaction]:
                if (room, transaction) not in self.transactions:
                    self.transactions[room, transaction] = self.send(room, body)
                return {"event_id": self.transactions[room, transaction]}
        return {}

    def page(self, room, query):
        start, forwards = int(query.get("from", len(self.stream))), query["dir"] == "f"
        span = range(start, int(query["to"])) if forwards else range(start - 1, -1, -1)
        senders = json.loads(query["filter"]).get("senders")
        found = [at for at in span if self.stream[at]["room_id"] == room][: int(query["limit"])]
        chunk = [self.stream[at] for at in found if not senders or self.stream[at]["sender"] in senders]
        return {"chunk": chunk, **({"end": str(found[-1] + forwards)} if found else {})}

    def send(self, room, content):
        if len(json.dumps(content, ensure_ascii=False).encode()) + ENVELOPE_BYTES > 65_536:
            raise Refusal(413, "M_TOO_LARGE")
        relation = content.get("m.relates_to", {})
        if "rel_type" in relation and relation["event_id"] not in self.events:
            raise Refusal(400, "M_UNKNOWN")
        if relation.get("rel_type") == "m.replace":
            original = self.events[relation["event_id"]]
            self.revise(self.messages[room, original["event_id"]], **shown(content["m.new_content"], content))
            original["unsigned"] = {"m.relations": {"m.replace": {"content": content}}}
            return self.happen(room, BOT, "m.room.message", content)
        thread, reply_to = relation.get("event_id", ""), relation.get("m.in_reply_to", {}).get("event_id", "")
        posted = self.post(Posted(room, thread=thread, reply_to=reply_to, **shown(content, content)))
        return self.happen(room, BOT, "m.room.message", content, event_id=posted.id)
