"""What an edit or a delete does to the request that its message belongs to."""

from config.settings import Settings
from core.errors import NotFound
from core.flow import controls
from core.flow.recovery import halt
from core.rules.recovery import Halt
from core.store import requests
from core.store.ledger import Ledger
from core.store.records import Request
from core.text import digest

_ANSWER = "answer:"


def answer_part(text: str) -> str:
    """The part id of a message that answered a question. It shows whether an edit changes the answer."""
    return _ANSWER + digest(text)


def amend(
    ledger: Ledger, settings: Settings, receipt_id: str, sender: str | None, text: str | None, version: float
) -> None:
    """Applies an edit, or with no text a delete."""
    receipt = ledger.shared.receipts.get(receipt_id)
    if receipt is None or receipt.request_id is None or receipt.deleted:
        return
    if text is not None and (sender != receipt.sender or version < receipt.version):
        return
    receipt.version, receipt.deleted = max(version, receipt.version), text is None
    part_id = receipt.part_id or receipt.request_id
    try:
        request = ledger.request(receipt.request_id)
        while request.merged_into:
            request = ledger.request(request.merged_into)
    except NotFound:
        return
    if request.state in ("answered", "stopped", "superseded") or requests.is_pruned(ledger, request):
        return
    if text is None and part_id == request.id and not request.joined:
        _delete(ledger, settings, request)
    elif _rewrite(request, part_id, text):
        ledger.record(request, "edited", late=request.new_text is not None)
        if request.new_text is not None:
            _pause(ledger, settings, request)


def _delete(ledger: Ledger, settings: Settings, request: Request) -> None:
    if request.state == "failed" or request.reason == "unknown_effect":
        request.stop = "deleted"
        ledger.record(request, "stop_asked", reason="deleted", by=request.sender)
    else:
        controls.stop(ledger, settings, request, request.sender, "deleted")


def _rewrite(request: Request, part_id: str, text: str | None) -> bool:
    """Returns whether anything changed: a link preview, for one, comes as an edit to the same text."""
    present = request.text if request.new_text is None else request.new_text
    begun = request.frozen is not None
    if part_id.startswith(_ANSWER):
        if text is not None and part_id == answer_part(text):
            return False
        request.new_text = present  # a retry starts afresh, and asks again
        return True
    if part_id == request.id:
        if text == present:
            return False
        if text is None:
            request.files, request.quote = None, ""
        if begun:
            request.new_text = None if text == request.text and not request.joined else text or ""
        else:
            request.text = text or ""
        return True
    old = request.joined or []
    new = [part for part in old if part["id"] != part_id]
    if text is not None:
        new = [part | {"text": text} if part["id"] == part_id else part for part in old]
    if new == old:
        return False
    request.joined = new or None
    if begun:
        request.new_text = present
    return True


def _pause(ledger: Ledger, settings: Settings, request: Request) -> None:
    if ledger.conversation.current == request.id:
        ledger.conversation.nudged = True
    elif request.state in ("waiting", "asking"):
        halt(ledger, settings, request, Halt("held", "edited"))
