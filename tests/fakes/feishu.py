"""Feishu's server API, webhooks and long connection."""

import asyncio
import base64
import hashlib
import json
import os
import re
import time

from aiohttp import web
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from tests.fakes.drawing import drawn
from tests.fakes.platform import FakePlatform, Posted, Said, on_loop

APP_ID, APP_SECRET = "cli_replyq", "app-secret"
ENCRYPT_KEY, VERIFICATION_TOKEN = "encrypt-key", "verification-token"
BOT = "ou_bot"
FRAME_BYTES = 700
REDELIVERY_SECONDS = 0.2


def ok(**data):
    return web.json_response({"code": 0, "msg": "success", "data": data})


def refused(code, status=400, **options):
    return web.json_response({"code": code, "msg": "refused, ext=the chat's text"}, status=status, **options)


def encrypted(event, key=ENCRYPT_KEY):
    plain, vector = json.dumps(event).encode(), os.urandom(16)
    padding = 16 - len(plain) % 16
    cipher = Cipher(algorithms.AES(hashlib.sha256(key.encode()).digest()), modes.CBC(vector))
    data = vector + cipher.encryptor().update(plain + bytes([padding]) * padding)
    return json.dumps({"encrypt": base64.b64encode(data).decode()}).encode()


def signed(body, *, key=ENCRYPT_KEY, age=0, timestamp=None):
    timestamp, nonce = timestamp or str(int(time.time() - age)), os.urandom(4).hex()
    signature = hashlib.sha256((timestamp + nonce + key).encode() + body).hexdigest()
    return {"x-lark-request-timestamp": timestamp, "x-lark-request-nonce": nonce, "x-lark-signature": signature}


def drawing_of(card):
    return drawn("\n".join(each["content"] for each in card["body"]["elements"] if each["tag"] == "markdown"))


def invalid(body, size):
    """The code with which Feishu would refuse this card."""
    drawing = drawing_of(card := json.loads(body["content"]))
    if size > 30_000:
        return 230025
    if len(body.get("uuid", "")) > 50 or not card["config"]["update_multi"]:
        return 230001
    return 230099 if drawing.images or drawing.tables > 3 else None


def appearance(body):
    """The fields of `Posted` for a card."""
    drawing = drawing_of(card := json.loads(body["content"]))
    buttons = {
        each["text"]["content"]: json.dumps(each["behaviors"][0]["value"])
        for each in card["body"]["elements"]
        if each["tag"] == "button"
    }
    pings = re.findall(r"<at\s[^>]*>", drawing.markup, re.IGNORECASE)
    return {"text": drawing.text, "buttons": buttons, "pings": pings, "styles": drawing.styles, "raw": body}


def content_of(said):
    """A message's type and content. A caption, or several files, make it a post."""
    text = "@_user_1 " * said.mention + said.text
    images = [
        {"tag": "img", "image_key": file.id} for file in said.files if file.media_type.startswith("image/")
    ]
    files = [
        {"file_key": file.id, "file_name": file.name}
        for file in said.files
        if not file.media_type.startswith("image/")
    ]
    if not said.files:
        return "text", {"text": text}
    if len(said.files) == 1 and not text:
        return ("image", {"image_key": said.files[0].id}) if images else ("file", files[0])
    line = [{"tag": "at", "user_id": "@_user_1"}] * said.mention + [{"tag": "text", "text": said.text}]
    return "post", {"title": "", "content": [line, *([image] for image in images)], "files": files}


def frame_type():
    from lark_channel.ws.pb.pbbp2_pb2 import Frame

    return Frame


class FakeFeishu(FakePlatform):
    kind = "feishu"
    modes = ("socket", "webhook")
    reports_edits = False
    ping_interval = 120

    def __init__(self, mode=None):
        super().__init__(mode)
        self.tokens = set()
        self.everything = {}  # people's messages and the bot's, by id
        self.uuids = {}
        self.reactions = {}
        self.sockets = []
        self.pending = {}  # events without an acknowledgement
        self.pongs = True
        self.self_destructing = set()  # message ids

    def settings(self):
        secrets = {"encrypt_key": ENCRYPT_KEY, "verification_token": VERIFICATION_TOKEN}
        app = {"kind": "feishu", "app_id": APP_ID, "app_secret": APP_SECRET, "api_url": self.url}
        return app | {"mode": self.mode} | (secrets if self.mode == "webhook" else {})

    def person_id(self, number):
        return f"ou_{number}"

    def message_id(self, number):
        return f"om_{number}"

    def direct(self, person):
        return f"oc_with_{person}"

    def new_group(self, number):
        return f"oc_{number}"

    @on_loop
    def new_thread(self, chat):
        root = self.message_id(next(self.numbers))
        self.everything[root] = Said(chat, "ou_1", "", group=True, thread=root, id=root)
        return root

    # Events.

    def event(self, kind, event):
        header = {"event_id": f"ev{next(self.numbers)}", "event_type": kind, "app_id": APP_ID}
        header |= {"token": VERIFICATION_TOKEN, "create_time": str(time.time_ns() // 10**6)}
        return {"schema": "2.0", "header": header, "event": event}

    def message_events(self, said):
        self.everything[said.id] = said
        kind, content = content_of(said)
        message = {"message_id": said.id, "chat_id": said.chat, "chat_type": "group" if said.group else "p2p"}
        message |= {"message_type": kind, "content": json.dumps(content)}
        if said.thread:
            message |= {"thread_id": f"omt_{said.thread}", "root_id": said.thread, "parent_id": said.thread}
        elif said.quote:
            message |= {"root_id": said.quote.id, "parent_id": said.quote.id}
        if said.mention:
            message["mentions"] = [{"key": "@_user_1", "id": {"open_id": BOT}, "name": "replyq"}]
        sender = {"sender_id": {"open_id": said.sender}, "sender_type": "bot" if said.bot else "user"}
        return [self.event("im.message.receive_v1", {"sender": sender, "message": message})]

    def edit_events(self, said, changed):
        return []

    def delete_events(self, said):
        return [self.event("im.message.recalled_v1", {"message_id": said.id, "chat_id": said.chat})]

    def press_events(self, sender, posted, data):
        press = {"operator": {"open_id": sender}, "action": {"tag": "button", "value": json.loads(data)}}
        context = {"open_message_id": posted.id, "open_chat_id": posted.chat}
        return [self.event("card.action.trigger", press | {"context": context})]

    def rewrapped(self, event):
        return self.event(event["header"]["event_type"], event["event"])

    def webhook_request(self, event, tries):
        return signed(body := encrypted(event)) | {"content-type": "application/json"}, body

    # The long connection.

    def push(self, event):
        self.pending[key := f"frame{next(self.numbers)}"] = json.dumps(event).encode()
        self.offer(key)

    def offer(self, key):
        if not self.sockets or not (body := self.pending.get(key)):
            return
        pieces = [body[start : start + FRAME_BYTES] for start in range(0, len(body), FRAME_BYTES)]
        for number, piece in reversed(list(enumerate(pieces))):
            self.send_frame(1, piece, type="event", message_id=key, sum=str(len(pieces)), seq=str(number))

    def send_frame(self, method, payload, **headers):
        frame = frame_type()(SeqID=0, LogID=0, service=7, method=method, payload=payload)
        for key, value in headers.items():
            frame.headers.add(key=key, value=value)
        self.spawn(self.sockets[-1].send_bytes(frame.SerializeToString()))

    async def socket(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        self.sockets.append(socket)
        try:
            for key in self.pending:
                self.offer(key)
            async for received in socket:
                self.take(frame_type().FromString(received.data))
        finally:
            self.sockets.remove(socket)
        return socket

    def take(self, frame):
        headers = {header.key: header.value for header in frame.headers}
        if headers["type"] == "ping":
            if self.pongs and frame.service == 7:
                self.send_frame(0, b"", type="pong")
        elif json.loads(frame.payload)["code"] == 200:
            self.unacknowledged -= bool(self.pending.pop(headers["message_id"], None))
        else:
            asyncio.get_running_loop().call_later(REDELIVERY_SECONDS, self.offer, headers["message_id"])

    # The server API.

    def routes(self):
        messages = "/open-apis/im/v1/messages"
        guarded = [
            ("GET", "/open-apis/bot/v3/info", self.identity),
            ("GET", "/open-apis/contact/v3/users/{person}", self.user),
            ("POST", messages, self.send),
            ("POST", messages + "/{id}/reply", self.send),
            ("GET", messages + "/{id}", self.read),
            ("PATCH", messages + "/{id}", self.patch),
            ("POST", messages + "/{id}/reactions", self.react),
            ("DELETE", messages + "/{id}/reactions/{reaction}", self.react),
            ("GET", messages + "/{id}/resources/{key}", self.resource),
        ]
        return [
            web.post("/open-apis/auth/v3/tenant_access_token/internal", self.grant),
            web.post("/callback/ws/endpoint", self.endpoint),
            web.get("/ws", self.socket),
            *(web.route(method, path, self.guard(handler)) for method, path, handler in guarded),
        ]

    def error_response(self, fault):
        if fault.kind == "limit":
            return refused(230020, headers={"x-ogw-ratelimit-reset": str(round(fault.seconds))})
        return refused(230002) if fault.kind == "refuse" else web.Response(status=500)

    def guard(self, handler):
        """The handler gets the message that the path names, if it names one."""

        async def guarded(request):
            if request.headers.get("Authorization", "").removeprefix("Bearer ") not in self.tokens:
                return refused(99991663)
            message = self.everything.get(request.match_info.get("id"))
            if "id" in request.match_info and (not message or getattr(message, "deleted", False)):
                return refused(230011)
            return await handler(request, message)

        return guarded

    async def grant(self, request):
        if await request.json() != {"app_id": APP_ID, "app_secret": APP_SECRET}:
            return refused(10014, status=200)
        self.tokens.add(token := f"t-secret-{next(self.numbers)}")
        granted = {"code": 0, "tenant_access_token": token, "expire": 7200}
        return await self.attend(request, "token", "", lambda: web.json_response(granted))

    async def endpoint(self, request):
        if await request.json() != {"AppID": APP_ID, "AppSecret": APP_SECRET}:
            return refused(1000040345, status=200)
        url = f"ws://127.0.0.1:{self.port}/ws?device_id=1&service_id=7&ticket=secret-ticket"
        return ok(URL=url, ClientConfig={"PingInterval": self.ping_interval})

    async def identity(self, request, _):
        bot = {"code": 0, "bot": {"open_id": BOT, "app_name": "replyq"}}
        return await self.attend(request, "identity", "", lambda: web.json_response(bot))

    async def user(self, request, _):
        return ok(user={"name": f"Person {request.match_info['person']}"})

    async def send(self, request, parent):
        body = await request.json()
        if not parent and request.query["receive_id_type"] != "chat_id":
            return refused(230001)
        chat = parent.chat if parent else body["receive_id"]
        if not chat.startswith("oc_with_") and chat not in self.groups:
            return refused(230002)
        if parent and parent.id in self.self_destructing:
            return refused(230111)

        def act():
            if code := invalid(body, request.content_length):
                return refused(code)
            if body["uuid"] not in self.uuids:
                thread = parent and (parent.thread or (body.get("reply_in_thread") and parent.id))
                posted = Posted(
                    chat, thread=thread or "", reply_to=parent.id if parent else "", **appearance(body)
                )
                self.everything[self.post(posted).id] = self.uuids[body["uuid"]] = posted
            return ok(message_id=self.uuids[body["uuid"]].id)

        return await self.attend(request, "send", chat, act)

    async def patch(self, request, posted):
        body = await request.json()
        if code := invalid(body, request.content_length):
            return refused(code)
        return await self.attend(
            request, "edit", posted.chat, lambda: self.revise(posted, **appearance(body)) or ok()
        )

    async def read(self, request, message):
        if isinstance(message, Posted):
            kind, content, sender = "interactive", message.raw["content"], APP_ID
        else:
            kind, content, sender = "text", json.dumps({"text": message.text}), message.sender
        item = {"msg_type": kind, "body": {"content": content}, "sender": {"id": sender}}
        return await self.attend(request, "read", message.chat, lambda: ok(items=[item]))

    async def react(self, request, message):
        def act():
            if request.method == "DELETE":
                return ok() if self.reactions.pop(request.match_info["reaction"], None) else refused(231011)
            self.reactions[reaction := f"typing-{message.id}"] = message
            return ok(reaction_id=reaction)

        return await self.attend(request, "typing", message.chat, act)

    async def resource(self, request, said):
        file = self.files.get(request.match_info["key"])
        if file not in said.files or (request.query["type"] == "image") != file.media_type.startswith("image/"):
            return refused(234003)
        return await self.serve_file(request, file.id)
