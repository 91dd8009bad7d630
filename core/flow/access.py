"""Who is served, and by what. Asked at arrival, and again before every attempt, write and answer."""

from typing import Literal

from config.settings import LOCAL_CHANNELS, Settings
from core.rules.registry import Scope
from core.store.ledger import Ledger
from core.store.records import Request


def is_allowed(ledger: Ledger, settings: Settings, sender: str) -> bool:
    return ledger.directory.allows(settings, ledger.conversation.channel, sender)


def is_admin(ledger: Ledger, settings: Settings, sender: str) -> bool:
    channel = settings.channels.get(ledger.conversation.channel)
    return channel is not None and sender in channel.admins


def scope_of(ledger: Ledger, settings: Settings, sender: str, wish: str | None = None) -> Scope | None:
    if not is_allowed(ledger, settings, sender):
        return None
    conversation = ledger.conversation
    return ledger.directory.registry.scope(settings, conversation.channel, conversation.chat, sender, wish)


def rescope(ledger: Ledger, settings: Settings, request: Request) -> None:
    """Gives a request that has no run yet the scope that applies now."""
    scope = scope_of(ledger, settings, request.sender, request.wished_agent)
    if scope and scope.agent in settings.agents:
        request.project, request.agent, request.tools = scope.project, scope.agent, list(scope.tools)
        request.queue = settings.agents[scope.agent].queue


def standing(ledger: Ledger, settings: Settings, request: Request) -> Literal["same", "revoked", "changed"]:
    """How the request's scope compares with the one that applies now."""
    channel = ledger.conversation.channel
    if channel not in settings.channels and channel not in LOCAL_CHANNELS:
        return "changed"
    scope = scope_of(ledger, settings, request.sender, request.wished_agent)
    if scope is None:
        return "revoked"
    agent = settings.agents.get(scope.agent)
    if agent is None or (request.frozen and request.frozen["kind"] != agent.kind):
        return "changed"
    return "same" if scope == Scope(request.project, request.agent, tuple(request.tools)) else "changed"
