"""Slack's Web API, Events API and Socket Mode."""

import hmac
import html
import json
import re
import time
from collections import defaultdict
from urllib.parse import urlencode

from aiohttp import web

from tests.fakes.drawing import drawn
from tests.fakes.platform import FakePlatform, Posted, on_loop

TOKEN, APP_TOKEN, SIGNING_SECRET = "xoxb-secret-token", "xapp-secret-token", "signing-secret"
BOT, BOT_ID, APP = "UBOT", "BBOT", "AAPP"
PING = re.compile(r"<(!(?:channel|here|everyone|subteam)|@\w+)|\]\((![a-z]+)")
ACTIONS = {
    "chat.postMessage": "send",
    "chat.update": "edit",
    "assistant.threads.setStatus": "typing",
    "reactions.add": "typing",
    "reactions.remove": "typing",
}


def ok(**fields):
    return web.json_response({"ok": True, **fields})


def refused(error, **options):
    return web.json_response({"ok": False, "error": error}, **options)


def signed(body, *, secret=SIGNING_SECRET, age=0):
    timestamp = str(int(time.time() - age))
    digest = hmac.digest(secret.encode(), f"v0:{timestamp}:".encode() + body, "sha256")
    return {"x-slack-request-timestamp": timestamp, "x-slack-signature": f"v0={digest.hex()}"}


def invalid(body):
    """Why Slack would refuse this message."""
    blocks = body.get("blocks", [])
    texts = [block["text"] for block in blocks if block["type"] == "markdown"]
    buttons = [button for block in blocks if block["type"] == "actions" for button in block["elements"]]
    sections = sum(drawn(text).sections for text in texts)
    if not body.get("text") and not blocks:
        return "no_text"
    if sum(map(len, texts)) > 12_000:
        return "msg_blocks_too_long"
    if len(blocks) + 2 * sections > 50 or not all(text.strip() for text in texts):
        return "invalid_blocks"
    if len({button["action_id"] for button in buttons}) < len(buttons):
        return "invalid_blocks"
    return "msg_too_long" if "ts" in body and len(body["text"].encode()) > 4000 else None


def appearance(body):
    """The fields of `Posted` for a message."""
    markdown, notes, buttons = "", [], {}
    for block in body["blocks"]:
        if block["type"] == "markdown":
            markdown += block["text"]
        elif block["type"] == "context":
            notes += [element["text"] for element in block["elements"]]
        else:
            buttons |= {button["text"]["text"]: button["value"] for button in block["elements"]}
    drawing = drawn(markdown, tables=False)
    pings = ["".join(ping) for ping in PING.findall(f"{drawing.markup}\n{body['text']}")]
    text = "\n".join([drawing.text, *notes])
    return {"text": text, "buttons": buttons, "pings": pings, "styles": drawing.styles, "raw": body}


class FakeSlack(FakePlatform):
    kind = "slack"
    modes = ("socket", "webhook")
    page_size = 3

    def __init__(self, mode=None):
        super().__init__(mode)
        self.history = defaultdict(dict)  # by chat and ts, as the API shows it
        self.sockets = []
        self.envelopes = {}  # those without an acknowledgement
        self.replays = True  # False: what happens while no socket is open shows only in history
        self.indicators = set()  # the (chat, ts) that show a status or a reaction
        self.last_time = 0

    def settings(self):
        secret = {"signing_secret": SIGNING_SECRET} if self.mode == "webhook" else {"app_token": APP_TOKEN}
        return {"kind": "slack", "mode": self.mode, "token": TOKEN, "api_url": f"{self.url}/api", **secret}

    def person_id(self, number):
        return f"U{number}"

    def message_id(self, number=None):
        self.last_time = max(self.last_time + 1, time.time_ns() // 1000)
        return f"{self.last_time // 10**6}.{self.last_time % 10**6:06}"

    def direct(self, person):
        return "D" + person[1:]

    def new_group(self, number):
        return f"C{number}"

    @on_loop
    def new_thread(self, chat):
        return self.remember(chat, {"type": "message", "ts": self.message_id(), "user": "U1", "text": ""})["ts"]

    # Events.

    def remember(self, chat, message):
        if root := self.history[chat].get(message.get("thread_ts")):
            message["parent_user_id"] = root["user"]
            root.update(thread_ts=root["ts"], reply_count=root.get("reply_count", 0) + 1)
            root["latest_reply"] = message["ts"]
        self.history[chat][message["ts"]] = message
        return message

    def callback(self, chat, event):
        kind = (
            {"channel_type": "channel" if chat in self.groups else "im"} if event["type"] == "message" else {}
        )
        return {
            "type": "event_callback",
            "api_app_id": APP,
            "event_id": f"Ev{next(self.numbers)}",
            "authorizations": [{"user_id": BOT, "is_bot": True}],
            "event": {**event, "channel": chat, **kind},
        }

    def markup(self, said):
        # Slack keeps a leading slash for itself, so people type "!stop".
        return f"<@{BOT}> " * said.mention + html.escape(re.sub("^/", "!", said.text), quote=False)

    def message_events(self, said):
        message = {"type": "message", "ts": said.id, "user": said.sender, "text": self.markup(said)}
        if said.thread:
            message["thread_ts"] = said.thread
        elif said.group and isinstance(said.quote, Posted):
            message["thread_ts"] = said.quote.thread or said.quote.id
        if said.quote:
            message["attachments"] = [{"is_share": True, "text": html.escape(said.quote.text, quote=False)}]
        if said.bot:
            message |= {"bot_id": "BOTHER", "app_id": "AOTHER", "bot_profile": {"name": "other"}}
        if said.files:
            message |= {"subtype": "file_share", "files": [self.file_object(file) for file in said.files]}
        self.remember(said.chat, message)
        kinds = ["message", "app_mention"] if said.mention and said.group else ["message"]
        return [self.callback(said.chat, message | {"type": kind}) for kind in kinds]

    def file_object(self, file):
        url = f"{self.url}/files-pri/{file.id}"
        return {"name": file.name, "mimetype": file.media_type, "size": len(file.data), "url_private": url}

    def edit_events(self, said, changed):
        message = self.history[said.chat][said.id]
        previous = dict(message)
        if changed:
            message.update(text=self.markup(said), edited={"user": said.sender, "ts": self.message_id()})
        events = [self.changed(said.chat, previous, message)]
        if changed and said.mention and said.group:
            events.append(self.callback(said.chat, message | {"type": "app_mention"}))
        return events

    def changed(self, chat, previous, message):
        event = {"type": "message", "subtype": "message_changed", "ts": self.message_id()}
        return self.callback(chat, event | {"message": dict(message), "previous_message": previous})

    def delete_events(self, said):
        event = {
            "type": "message",
            "subtype": "message_deleted",
            "ts": self.message_id(),
            "deleted_ts": said.id,
        }
        return [self.callback(said.chat, event | {"previous_message": self.history[said.chat].pop(said.id)})]

    def press_events(self, sender, posted, data):
        action = {"type": "button", "value": data, "action_ts": self.message_id()}
        where = {"channel": {"id": posted.chat}, "container": {"message_ts": posted.id}}
        return [{"type": "block_actions", "user": {"id": sender}, "actions": [action], **where}]

    def rewrapped(self, event):
        return event | {"event_id": f"Ev{next(self.numbers)}"}

    def webhook_request(self, event, tries):
        body, kind = json.dumps(event), "application/json"
        if event["type"] == "block_actions":
            body, kind = urlencode({"payload": body}), "application/x-www-form-urlencoded"
        retry = {"x-slack-retry-num": str(tries), "x-slack-retry-reason": "http_error"} if tries else {}
        return signed(body.encode()) | retry | {"content-type": kind}, body.encode()

    # Socket Mode.

    def push(self, event):
        if not self.sockets and not self.replays:
            self.unacknowledged -= 1
            return
        kind = "interactive" if event["type"] == "block_actions" else "events_api"
        envelope = {"envelope_id": f"envelope{next(self.numbers)}", "type": kind, "payload": event}
        self.envelopes[envelope["envelope_id"]] = envelope
        if self.sockets:
            self.spawn(self.sockets[-1].send_json(envelope))

    @on_loop
    def ask_to_reconnect(self):
        self.spawn(self.sockets[-1].send_json({"type": "disconnect", "reason": "refresh_requested"}))

    async def socket(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        for envelope in [{"type": "hello"}, *self.envelopes.values()]:
            self.spawn(socket.send_json(envelope))
        self.sockets.append(socket)
        try:
            async for frame in socket:
                self.unacknowledged -= bool(self.envelopes.pop(frame.json()["envelope_id"], None))
        finally:
            self.sockets.remove(socket)
        return socket

    # The Web API.

    def routes(self):
        return [
            web.post("/api/{method}", self.method),
            web.get("/link", self.socket),
            web.get("/files-pri/{id}", self.file),
        ]

    def error_response(self, fault):
        if fault.kind == "limit":
            return refused("ratelimited", status=429, headers={"Retry-After": str(round(fault.seconds))})
        return refused("is_archived") if fault.kind == "refuse" else web.Response(status=500)

    async def file(self, request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return web.Response(text="<!DOCTYPE html><title>Sign in</title>", content_type="text/html")
        return await self.serve_file(request, request.match_info["id"])

    async def method(self, request):
        name = request.match_info["method"]
        token = APP_TOKEN if name == "apps.connections.open" else TOKEN
        if request.headers.get("Authorization") != f"Bearer {token}":
            return refused("invalid_auth")
        if not (handler := getattr(self, name.replace(".", "_"), None)):
            return refused("unknown_method")
        takes_json = name in ACTIONS and request.content_type == "application/json"
        body = await request.json() if takes_json else dict(await request.post())
        chat = body.get("channel") or body.get("channel_id") or ""
        if chat and not chat.startswith("D") and chat not in self.groups:
            return refused("channel_not_found")
        return await self.attend(request, ACTIONS.get(name, name), chat, lambda: handler(body))

    def auth_test(self, body):
        return ok(user="replyq", team="Acme", user_id=BOT, bot_id=BOT_ID)

    def apps_connections_open(self, body):
        return ok(url=f"ws://127.0.0.1:{self.port}/link?ticket=secret-ticket")

    def users_info(self, body):
        return ok(user={"real_name": f"Person {body['user']}", "profile": {"display_name": ""}})

    def chat_postMessage(self, body):
        if error := invalid(body):
            return refused(error)
        chat = body["channel"]
        thread = body["thread_ts"] if body.get("thread_ts") in self.history[chat] else ""
        posted = self.post(Posted(chat, thread=thread, **appearance(body)))
        message = {"type": "message", "ts": posted.id, "user": BOT, "bot_id": BOT_ID, "app_id": APP}
        message |= {key: body[key] for key in ("text", "blocks", "metadata") if key in body}
        message |= {"thread_ts": thread} if thread else {}
        self.indicators.discard((chat, thread))
        self.emit(chat, [self.callback(chat, self.remember(chat, message))])
        return ok(channel=chat, ts=posted.id)

    def chat_update(self, body):
        chat, ts = body["channel"], body["ts"]
        if error := invalid(body) if (chat, ts) in self.messages else "message_not_found":
            return refused(error)
        self.revise(self.messages[chat, ts], **appearance(body))
        message = self.history[chat][ts]
        previous = dict(message)
        message.update(
            text=body["text"], blocks=body["blocks"], edited={"user": BOT_ID, "ts": self.message_id()}
        )
        self.emit(chat, [self.changed(chat, previous, message)])
        return ok(channel=chat, ts=ts)

    def assistant_threads_setStatus(self, body):
        (self.indicators.add if body["status"] else self.indicators.discard)(
            (body["channel_id"], body["thread_ts"])
        )
        return ok()

    def reactions_add(self, body):
        if (message := (body["channel"], body["timestamp"])) in self.indicators:
            return refused("already_reacted")
        self.indicators.add(message)
        return ok()

    def reactions_remove(self, body):
        if (message := (body["channel"], body["timestamp"])) not in self.indicators:
            return refused("no_reaction")
        self.indicators.remove(message)
        return ok()

    def conversations_list(self, body):
        chats = [{"id": chat, "is_member" if chat in self.groups else "is_im": True} for chat in self.history]
        return self.page("channels", [{"id": "CELSEWHERE", "is_member": False}, *chats], body)

    def conversations_history(self, body):
        roots = [each for each in self.since(body) if each.get("thread_ts", each["ts"]) == each["ts"]]
        return self.page("messages", roots[::-1], body)

    def conversations_replies(self, body):
        if not (root := self.history[body["channel"]].get(body["ts"])):
            return refused("thread_not_found")
        replies = [each for each in self.since(body) if each.get("thread_ts") == root["ts"] != each["ts"]]
        return self.page("messages", [root, *replies], body)

    def since(self, body):
        hidden = {} if body.get("include_all_metadata") == "true" else {"metadata": None}
        messages = self.history.get(body["channel"], {}).values()
        return [each | hidden for each in messages if float(each["ts"]) > float(body.get("oldest", 0))]

    def page(self, field, items, body):
        start = int(body.get("cursor", 0))
        end = start + min(int(body.get("limit", 100)), self.page_size)
        cursor = str(end) if end < len(items) else ""
        return ok(**{field: items[start:end]}, has_more=bool(cursor), response_metadata={"next_cursor": cursor})
