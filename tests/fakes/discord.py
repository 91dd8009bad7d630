"""Discord's REST API and gateway, as far as replyq uses them. It refuses what the real one is said to."""

import asyncio
import json
import re
import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import web
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.fakes.drawing import drawn
from tests.fakes.platform import FakePlatform, Posted, on_loop

TOKEN = "discord-token"
BOT = {"id": "42", "username": "replyq", "bot": True}
GUILD, BOT_ROLE = "7", "43"
MESSAGE_CONTENT = 1 << 15


class Refusal(Exception):
    def __init__(self, status, code, message):
        self.response = web.json_response({"code": code, "message": message}, status=status)


@dataclass(eq=False)
class Session:
    events: list = field(default_factory=list)
    sent: int = 0  # how many of them have ever been on a socket
    more: asyncio.Event = field(default_factory=asyncio.Event)


def shown(body):
    """What a reader gets from the body of a send or an edit, as fields of `Posted`."""
    text, rows = body["content"].strip(), body.get("components", [])
    buttons = {button["label"]: button["custom_id"] for row in rows for button in row["components"]}
    if not text:
        raise Refusal(400, 50006, "Cannot send an empty message")
    if len(body["content"].encode("utf-16-le")) > 4000 or any(len(row["components"]) > 5 for row in rows):
        raise Refusal(400, 50035, "Invalid Form Body")
    silent = body.get("allowed_mentions", {}).get("parse") == []
    pings = [] if silent else re.findall(r"@everyone|@here|<@[!&]?\d+>", text)
    styles = drawn(text, tables=False).styles - (set() if "`" in text else {"code"})
    return {"text": text, "buttons": buttons, "pings": pings, "styles": styles, "raw": body}


class FakeDiscord(FakePlatform):
    """What people write before the bot's very first session waits for it. Only presses go by webhook."""

    kind = "discord"
    modes = ("gateway",)

    def __init__(self, mode=None):
        super().__init__(mode)
        self.key = Ed25519PrivateKey.generate()
        self.channels = {}
        self.history = defaultdict(dict)  # by channel, then by id
        self.hidden = set()  # channels that the bot may not see
        self.no_history = set()  # channels in which it may write, but not read history
        self.nonces = {}
        self.sessions = {}
        self.sockets = set()
        self.waiting = []
        self.identifies = []
        self.resumes = 0
        self.beats = []
        self.responses = []  # to interactions
        self.heartbeat_ms = 41_250
        self.answers_heartbeats = True
        self.reads_content = True
        self.identifies_left = 1000
        self.closes_with = None  # the code that an identify gets
        self.signature = 0  # of attachment URLs; raising it expires them
        self.files_url = self.url

    def settings(self):
        key = {"public_key": self.key.public_key().public_bytes_raw().hex()} if self.mode == "webhook" else {}
        return {"kind": "discord", "token": TOKEN, "mode": self.mode, "api_url": f"{self.url}/api", **key}

    def message_id(self, number):
        return str((int(time.time() * 1000) - 1_420_070_400_000 << 22) + number)

    def direct(self, person):
        return self.new_channel(f"900{person}", 1)

    def new_group(self, number):
        return self.new_channel(str(number), 0, guild_id=GUILD)

    @on_loop
    def new_thread(self, chat):
        return self.new_channel(self.message_id(next(self.numbers)), 11, guild_id=GUILD, parent_id=chat)

    def new_channel(self, channel, kind, **more):
        return self.channels.setdefault(channel, {"id": channel, "type": kind, **more})["id"]

    @on_loop
    def disconnect(self, code=4000):
        for socket in self.sockets:
            self.spawn(socket.close(code=code))

    @on_loop
    def tell(self, frame):
        for socket in self.sockets:
            self.spawn(socket.send_json(frame))

    @on_loop
    def expire_sessions(self):
        self.unacknowledged -= sum(len(session.events) - session.sent for session in self.sessions.values())
        self.sessions.clear()
        self.disconnect(4009)

    @on_loop
    def dispatch(self, name, data):
        self.emit("", [(name, data)])

    # Events.

    def user(self, person, bot=False):
        return {"id": person, "username": f"person{person}", "global_name": f"Person {person}", "bot": bot}

    def message(self, said):
        channel = said.thread or said.chat
        message = {
            "id": said.id,
            "channel_id": channel,
            "type": 19 if said.quote else 0,
            "author": self.user(said.sender, said.bot),
            "content": f"<@{BOT['id']}> {said.text}" if said.mention else said.text,
            "mentions": [BOT] * said.mention,
            "mention_roles": re.findall(r"<@&(\d+)>", said.text),
            "edited_timestamp": datetime.now(UTC).isoformat() if said.edits else None,
            "attachments": [self.attachment(file) for file in said.files],
        }
        if said.quote:
            message["referenced_message"] = self.history[channel].get(said.quote.id)
        if said.group and not (said.mention or self.reads_content):
            message |= {"content": "", "attachments": []}
        self.history[channel][said.id] = message
        return message

    def attachment(self, file):
        url = f"{self.files_url}/attachments/{file.id}?hm={self.signature}"
        return {
            "id": file.id,
            "filename": file.name,
            "content_type": file.media_type,
            "size": len(file.data),
            "url": url,
        }

    def live(self, data):
        """Only the gateway's copy of a message says what kind of place it is in."""
        channel = self.channels[data["channel_id"]]
        return data | {"channel_type": channel["type"]} | ({"guild_id": GUILD} if "guild_id" in channel else {})

    def message_events(self, said):
        return [("MESSAGE_CREATE", self.live(self.message(said)))]

    def edit_events(self, said, changed):
        return [("MESSAGE_UPDATE", self.live(self.message(said)))]

    def delete_events(self, said):
        del self.history[said.thread or said.chat][said.id]
        return [("MESSAGE_DELETE", {"id": said.id, "channel_id": said.thread or said.chat})]

    def press_events(self, sender, posted, data):
        user = {"user": self.user(sender)}
        interaction = {
            "type": 3,
            "id": self.message_id(next(self.numbers)),
            "token": "interaction-token",
            "channel": self.channels[posted.thread or posted.chat],
            "data": {"component_type": 2, "custom_id": data},
        }
        return [
            ("INTERACTION_CREATE", interaction | ({"member": user} if posted.chat in self.groups else user))
        ]

    def emit(self, chat, events):
        if self.mode == "webhook" and events[0][0] == "INTERACTION_CREATE":
            return super().emit(chat, events)
        for event in events:
            self.push(event)
        return None

    def push(self, event):
        if not self.identifies:
            self.waiting.append(event)
            self.unacknowledged += 1
        for session in self.sessions.values():
            session.events.append(event)
            session.more.set()
            self.unacknowledged += 1

    def webhook_request(self, event, tries, age=0):
        body, timestamp = json.dumps(event[1]).encode(), str(int(time.time() - age))
        signature = self.key.sign(timestamp.encode() + body).hex()
        return {"x-signature-ed25519": signature, "x-signature-timestamp": timestamp}, body

    # The gateway.

    async def gateway(self, request):
        socket, feed = web.WebSocketResponse(), None
        await socket.prepare(request)
        self.sockets.add(socket)
        try:
            await socket.send_json({"op": 10, "d": {"heartbeat_interval": self.heartbeat_ms}})
            while (frame := await socket.receive()).type is web.WSMsgType.TEXT:
                operation, data = frame.json()["op"], frame.json()["d"]
                if operation == 1:
                    self.beats.append(data)
                    if self.answers_heartbeats:
                        await socket.send_json({"op": 11})
                elif code := self.close_code(operation, data):
                    await socket.close(code=code)
                elif session := self.identify(data) if operation == 2 else self.resume(data):
                    feed = asyncio.create_task(self.feed(socket, session, data.get("seq", 0)))
                else:
                    await socket.send_json({"op": 9, "d": False})
            if frame.type is web.WSMsgType.CLOSE and frame.data in (1000, 1001):
                self.expire_sessions()
        finally:
            self.sockets.discard(socket)
            if feed:
                feed.cancel()
        return socket

    def close_code(self, operation, data):
        self.identifies_left -= operation == 2
        if data["token"] != TOKEN:
            return 4004
        return 4014 if data.get("intents", 0) & MESSAGE_CONTENT and not self.reads_content else self.closes_with

    def identify(self, data):
        self.identifies.append(data)
        name = f"session{len(self.identifies)}"
        ready = {"session_id": name, "resume_gateway_url": f"ws://127.0.0.1:{self.port}/gateway", "user": BOT}
        self.sessions[name] = Session([("READY", ready), *self.waiting], sent=1)
        self.waiting = []
        return self.sessions[name]

    def resume(self, data):
        if session := self.sessions.get(data["session_id"]):
            self.resumes += 1
            session.events.append(("RESUMED", {}))
            self.unacknowledged += 1
        return session

    async def feed(self, socket, session, sequence):
        while not socket.closed:
            if sequence == len(session.events):
                session.more.clear()
                await session.more.wait()
                continue
            name, data = session.events[sequence]
            sequence += 1
            self.unacknowledged -= sequence > session.sent
            session.sent = max(session.sent, sequence)
            await socket.send_json({"op": 0, "t": name, "s": sequence, "d": data})

    # The API.

    def routes(self):
        return [
            web.get("/gateway", self.gateway),
            web.get("/attachments/{id}", self.download),
            web.route("*", "/api/{path:.*}", self.handle),
        ]

    def error_response(self, fault):
        if fault.kind == "limit":
            body = {"message": "You are being rate limited.", "retry_after": fault.seconds, "global": False}
            return web.json_response(body, status=429)
        if fault.kind == "refuse":
            return Refusal(403, 50013, "Missing Permissions").response
        return web.json_response({"message": "500: Internal Server Error", "code": 0}, status=500)

    async def download(self, request):
        if "Authorization" in request.headers or request.query["hm"] != str(self.signature):
            return web.Response(status=404, text="This content is no longer available.")
        return await self.serve_file(request, request.match_info["id"])

    async def handle(self, request):
        if request.headers.get("Authorization") != f"Bot {TOKEN}":
            return Refusal(401, 0, "401: Unauthorized").response
        path = request.match_info["path"].split("/")
        body = await request.json() if request.can_read_body else request.query
        channel = self.channels.get(path[1], {}) if path[0] == "channels" else {}
        actions = {"POST": "send", "PATCH": "edit", "GET": "history"}
        action = actions[request.method] if "messages" in path else path[-1]

        def act():
            try:
                if path[0] == "channels" and not channel:
                    raise Refusal(404, 10003, "Unknown Channel")
                if channel.get("id") in self.hidden:
                    raise Refusal(403, 50001, "Missing Access")
                result = self.perform([request.method, *path], channel, body)
            except Refusal as refusal:
                return refusal.response
            return web.Response(status=204) if result is None else web.json_response(result)

        return await self.attend(request, action, channel.get("parent_id") or channel.get("id", ""), act)

    def perform(self, call, channel, body):
        match call:
            case ["GET", "users", "@me"]:
                return BOT
            case ["GET", "applications", "@me"]:
                return {"id": BOT["id"], "flags": self.reads_content << 19}
            case ["GET", "gateway", "bot"]:
                limit = {"total": 1000, "remaining": self.identifies_left, "reset_after": 3_600_000}
                return {"url": f"ws://127.0.0.1:{self.port}/gateway", "session_start_limit": limit}
            case ["GET", "users", "@me", "guilds"]:
                return [{"id": GUILD}]
            case ["POST", "users", "@me", "channels"]:
                return self.channels[self.direct(body["recipient_id"])]
            case ["GET", "guilds", _, "channels"]:
                return self.listed(0)
            case ["GET", "guilds", _, "threads", "active"]:
                return {"threads": self.listed(11)}
            case ["GET", "guilds", _, "roles"]:
                return [{"id": GUILD}, {"id": BOT_ROLE, "tags": {"bot_id": BOT["id"]}}]
            case ["GET", "channels", _]:
                return channel
            case ["GET", "channels", name, "messages"]:
                return [] if name in self.no_history else self.page(self.history[name], body)
            case ["GET", "channels", name, "messages", message]:
                return self.refreshed(name, message)
            case ["POST", "channels", _, "messages"]:
                return self.create(channel, body)
            case ["PATCH", "channels", _, "messages", message]:
                return self.update(channel, message, body)
            case ["POST", "interactions", _, "interaction-token", "callback"]:
                return self.responses.append(body)
            case ["POST", "channels", _, "typing"]:
                return None
        raise Refusal(404, 0, "404: Not Found")

    def page(self, history, query):
        """The newest first, even in the page that follows `after`."""
        ids = sorted((found for found in history if int(found) > int(query.get("after", 0))), key=int)
        if not 1 <= (limit := int(query["limit"])) <= 100:
            raise Refusal(400, 50035, "Invalid Form Body")
        return [history[found] for found in (ids[:limit] if "after" in query else ids[-limit:])][::-1]

    def listed(self, kind):
        return [
            channel | {"last_message_id": max(self.history[name], key=int, default=None)}
            for name, channel in list(self.channels.items())
            if channel["type"] == kind
        ]

    def refreshed(self, channel, message_id):
        if not (message := self.history[channel].get(message_id)):
            raise Refusal(404, 10008, "Unknown Message")
        return message | {"attachments": [self.attachment(self.files[f["id"]]) for f in message["attachments"]]}

    def create(self, channel, body):
        history, reference = self.history[channel["id"]], body.get("message_reference", {})
        if body.get("enforce_nonce") and body["nonce"] in self.nonces:
            return self.nonces[body["nonce"]]
        if reference and channel["id"] in self.no_history:
            raise Refusal(403, 160002, "Cannot reply without permission to read message history")
        reply_to = reference["message_id"] if reference.get("message_id") in history else ""
        if len(body.get("nonce", "")) > 25 or (
            reference and not reply_to and reference.get("fail_if_not_exists", 1)
        ):
            raise Refusal(400, 50035, "Invalid Form Body")
        chat, thread = (channel["parent_id"], channel["id"]) if "parent_id" in channel else (channel["id"], "")
        posted = self.post(Posted(chat, thread=thread, reply_to=reply_to, **shown(body)))
        message = {"id": posted.id, "channel_id": channel["id"], "type": 19 if reply_to else 0, "author": BOT}
        message |= {
            "content": posted.text,
            **({"message_reference": {"message_id": reply_to}} if reply_to else {}),
        }
        history[posted.id] = self.nonces[body.get("nonce")] = message
        self.push(("MESSAGE_CREATE", self.live(message)))
        return message

    def update(self, channel, message_id, body):
        if not (posted := self.messages.get((channel.get("parent_id", channel["id"]), message_id))):
            raise Refusal(404, 10008, "Unknown Message")
        self.revise(posted, **shown({"components": posted.raw.get("components", [])} | body))
        message = self.history[channel["id"]][message_id]
        message |= {"content": posted.text, "edited_timestamp": datetime.now(UTC).isoformat()}
        self.push(("MESSAGE_UPDATE", self.live(message)))
        return message
