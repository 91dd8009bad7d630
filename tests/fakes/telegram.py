"""Telegram's Bot API, as far as replyq uses it. It refuses what the real one is known to refuse."""

import asyncio
import contextlib
import itertools
import json
import re
import time
from collections import deque

from aiohttp import web

from tests.fakes.platform import FakePlatform, Posted, Said, on_loop

TOKEN = "123:telegram-token"
SECRET = "telegram-secret"
BOT = {"id": 123, "is_bot": True, "first_name": "Replyq", "username": "replyq_bot"}
ACTIONS = {
    "sendMessage": "send",
    "editMessageText": "edit",
    "sendMessageDraft": "preview",
    "sendChatAction": "typing",
}
STYLES = {"bold": "bold", "text_link": "link", "pre": "code", "code": "code"}


def units(text):
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def failure(status, description, **parameters):
    body = {"ok": False, "error_code": status, "description": description, "parameters": parameters}
    return web.json_response(body, status=status)


class BadRequest(Exception):
    pass


def shown(body):
    """What a reader gets from the body of a send or an edit, as fields of `Posted`."""
    text, entities = body["text"], body.get("entities", [])[:100]
    if not text.strip():
        raise BadRequest("message text is empty")
    if units(text) > 4096:
        raise BadRequest("message is too long")
    for entity in entities:
        if entity["length"] <= 0 or entity["offset"] + entity["length"] > units(text):
            raise BadRequest("can't parse entities: an entity ends after the end of the text")
        if "url" in entity and not re.match(r"tg://|https?://[^/.]+\.[^/]", entity["url"], re.IGNORECASE):
            raise BadRequest(f"entity URL '{entity['url']}' is invalid: Wrong HTTP URL")
    rows = body.get("reply_markup", {}).get("inline_keyboard", [])
    buttons = {button["text"]: button["callback_data"] for row in rows for button in row}
    if any(len(data.encode()) > 64 for data in buttons.values()):
        raise BadRequest("BUTTON_DATA_INVALID")
    code = [range(e["offset"], e["offset"] + e["length"]) for e in entities if STYLES.get(e["type"]) == "code"]
    pings = [entity["url"] for entity in entities if entity.get("url", "").startswith("tg://user")]
    for found in re.finditer(r"https?://\S+\.\w+/\S*|(?<!\w)(@[A-Za-z0-9_]{2,})", text):
        if found[1] and not any(units(text[: found.start()]) in span for span in code):
            pings.append(found[1])
    styles = {STYLES[entity["type"]] for entity in entities if entity["type"] in STYLES}
    return {"text": text, "buttons": buttons, "pings": pings, "styles": styles, "raw": body}


class FakeTelegram(FakePlatform):
    kind = "telegram"
    modes = ("poll", "webhook")
    reports_deletes = False
    reconciles = False

    def __init__(self, mode=None):
        super().__init__(mode)
        self.update_ids = itertools.count(5000)
        self.updates = deque()
        self.poll = None  # the event that wakes the newest long poll
        self.webhook = None  # what setWebhook was given
        self.previews = []
        self.answered_presses = []
        self.migrations = {}  # a group's old id: its new one

    def settings(self):
        secret = {"webhook_secret": SECRET} if self.mode == "webhook" else {}
        return {"kind": "telegram", "token": TOKEN, "mode": self.mode, "api_url": self.url, **secret}

    def direct(self, person):
        return person

    def new_group(self, number):
        return f"-100{number}"

    @on_loop
    def new_thread(self, chat):
        return str(next(self.numbers))

    # Updates.

    def update(self, **content):
        return {"update_id": next(self.update_ids), **content}

    def user(self, person, bot=False):
        return {"id": int(person), "is_bot": bot, "first_name": f"Person {person}"}

    def envelope(self, message):
        group = message.chat in self.groups
        topic = {"message_thread_id": int(message.thread), "is_topic_message": True} if message.thread else {}
        return {
            "message_id": int(message.id),
            "from": self.user(message.sender, message.bot) if isinstance(message, Said) else BOT,
            "chat": {"id": int(message.chat), "type": "supergroup" if group else "private"},
            "date": int(message.at),
            **topic,
        }

    def message(self, said):
        mention = f"@{BOT['username']}" * said.mention
        text = f"{mention} {said.text}" if mention else said.text
        entities = [{"type": "mention", "offset": 0, "length": len(mention)}] * said.mention
        if command := re.match(r"/[\w@]+", text):
            entities.append({"type": "bot_command", "offset": 0, "length": command.end()})
        message = self.envelope(said)
        if said.files:
            message |= self.attachment(said.files[0]) | {"caption": text, "caption_entities": entities}
        else:
            message |= {"text": text, "entities": entities}
        if said.quote:
            message["reply_to_message"] = self.envelope(said.quote) | {"text": said.quote.text}
        elif said.thread:
            opening = {"message_id": int(said.thread), "forum_topic_created": {"name": "Topic"}}
            message["reply_to_message"] = self.envelope(said) | opening
        return {key: value for key, value in message.items() if value}

    def attachment(self, file):
        common = {"file_id": file.id, "file_unique_id": file.id, "file_size": len(file.data)}
        if file.media_type == "image/jpeg":
            thumbnail = {"file_id": "thumbnail", "width": 90, "height": 60}
            return {"photo": [thumbnail, {**common, "width": 900, "height": 600}]}
        kind = "voice" if file.media_type == "audio/ogg" else "document"
        name = {"file_name": file.name} if kind == "document" else {}
        return {kind: {**common, **name, "mime_type": file.media_type}}

    def message_events(self, said):
        messages = [self.message(said)]
        for file in said.files[1:]:
            messages.append(self.envelope(said) | self.attachment(file) | {"message_id": next(self.numbers)})
        album = {"media_group_id": f"album{said.id}"} if said.files[1:] else {}
        return [self.update(message=message | album) for message in messages]

    def edit_events(self, said, changed):
        return [self.update(edited_message=self.message(said) | {"edit_date": int(time.time())})]

    def press_events(self, sender, posted, data):
        query = {"id": str(next(self.numbers)), "from": self.user(sender), "chat_instance": "1", "data": data}
        return [self.update(callback_query=query | {"message": self.envelope(posted)})]

    def rewrapped(self, event):
        return event | self.update()

    def push(self, event):
        self.updates.append(event)
        if self.poll:
            self.poll.set()

    def webhook_request(self, event, tries):
        headers = {"X-Telegram-Bot-Api-Secret-Token": SECRET, "Content-Type": "application/json"}
        return headers, json.dumps(event).encode()

    # The API.

    def routes(self):
        return [
            web.post("/bot{token}/{method}", self.handle),
            web.get(f"/file/bot{TOKEN}/files/{{id}}", self.download),
        ]

    def error_response(self, fault):
        if fault.kind == "limit":
            return failure(429, f"Too Many Requests: retry after {fault.seconds}", retry_after=fault.seconds)
        if fault.kind == "refuse":
            return failure(403, "Forbidden: bot was blocked by the user")
        return failure(500, "Internal Server Error")

    async def download(self, request):
        return await self.serve_file(request, request.match_info["id"])

    async def handle(self, request):
        if request.match_info["token"] != TOKEN:
            return failure(401, "Unauthorized")
        method, body = request.match_info["method"], await request.json()
        if method == "getUpdates":
            return await self.get_updates(body)
        chat = str(body.get("chat_id", ""))

        def act():
            if new := self.migrations.get(chat):
                return failure(400, "Bad Request: group chat was upgraded", migrate_to_chat_id=int(new))
            try:
                return web.json_response({"ok": True, "result": self.perform(method, chat, body)})
            except BadRequest as error:
                return failure(400, f"Bad Request: {error}")

        return await self.attend(request, ACTIONS.get(method, method), chat, act)

    async def get_updates(self, body):
        if self.mode == "webhook":
            return failure(409, "Conflict: can't use getUpdates method while webhook is active")
        while self.updates and self.updates[0]["update_id"] < body.get("offset", 0):
            self.updates.popleft()
            self.unacknowledged -= 1
        if self.poll:
            self.poll.set()
        self.poll = woken = asyncio.Event()
        if not self.updates:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(woken.wait(), body.get("timeout", 0))
        if self.poll is not woken:
            return failure(409, "Conflict: terminated by other getUpdates request")
        return web.json_response({"ok": True, "result": list(itertools.islice(self.updates, 100))})

    def perform(self, method, chat, body):
        match method:
            case "getMe":
                return BOT
            case "sendMessage":
                return self.envelope(self.post(self.new_message(chat, body)))
            case "editMessageText":
                return self.envelope(self.edited(chat, body))
            case "sendMessageDraft":
                if chat in self.groups or not body["draft_id"]:
                    raise BadRequest("a draft needs a private chat and an id")
                self.previews.append(Posted(chat, **shown(body)))
            case "getFile":
                if not (file := self.files.get(body["file_id"])):
                    raise BadRequest("invalid file_id")
                if len(file.data) > 20 * 2**20:
                    raise BadRequest("file is too big")
                return {"file_id": file.id, "file_size": len(file.data), "file_path": f"files/{file.id}"}
            case "setWebhook":
                self.webhook = body
            case "answerCallbackQuery":
                self.answered_presses.append(body["callback_query_id"])
            case _ if method != "sendChatAction":
                raise web.HTTPNotFound
        return True

    def new_message(self, chat, body):
        reply = body.get("reply_parameters", {})
        original = self.said.get((chat, str(reply.get("message_id"))))
        if reply and not original and not reply.get("allow_sending_without_reply"):
            raise BadRequest("message to be replied not found")
        thread = str(body.get("message_thread_id", ""))
        return Posted(chat, thread=thread, reply_to=original.id if original else "", **shown(body))

    def edited(self, chat, body):
        if not (posted := self.messages.get((chat, str(body["message_id"])))):
            raise BadRequest("message to edit not found")
        if all(body.get(key) == posted.raw.get(key) for key in ("text", "entities", "reply_markup")):
            raise BadRequest("message is not modified")
        self.revise(posted, **shown(body))
        return posted
