"""Talking to an agent through the real queue. Each session has one conversation with each agent."""

import contextlib
import secrets

from config.settings import API_CHANNEL
from core.channels.protocol import Message
from core.errors import NotFound
from core.rules.states import IN_LINE
from core.store import search
from core.store.ledger import Ledger
from core.store.records import Conversation
from core.text import digest
from replyq.console.cards import cards
from replyq.console.visits import Context, Look, Visit, action, page, required

SENDER = "console"
SHOWN = 50


def _agent(visit: Visit) -> str:
    agents = visit.settings.agents
    name = visit["agent"] or visit.settings.fallback_agent or next(iter(agents))
    if name not in agents:
        raise NotFound(f"there is no agent {name}")
    return name


def _conversation(visit: Visit) -> Conversation:
    return Conversation.of(API_CHANNEL, f"console-{_agent(visit)}-{digest(visit.session)[:8]}")


def gather(look: Look) -> Context:
    found = search.dialogue(look.connection, _conversation(look.visit).id, SHOWN)
    return {
        "agent": _agent(look.visit),
        "agents": {name: name for name in look.visit.settings.agents},
        "cards": cards(look.connection, found),
        "busy": any(one.request.state in IN_LINE for one in found),
        "message_id": secrets.token_hex(12),
    }


async def send(visit: Visit) -> str:
    message = Message(
        chat=_conversation(visit).chat,
        # The id comes with the form, so a message that is sent twice is still one request.
        id=digest(required(visit, "id"), visit["message"]),
        sender=SENDER,
        sender_name="Operator",
        text=required(visit, "message"),
    )
    await visit.gateway.intake.submit(API_CHANNEL, message, agent=_agent(visit), stream=True)
    return ""


async def start_afresh(visit: Visit) -> str:
    def forget(ledger: Ledger) -> None:
        ledger.conversation.fresh_after = ledger.conversation.last_id

    with contextlib.suppress(NotFound):  # nothing has been said yet
        await visit.gateway.intake.committer.change(_conversation(visit).id, forget)
    return "Starting afresh."


ROUTES = [page("/chat", "chat.html", gather), action("/chat", send), action("/chat/new", start_afresh)]
