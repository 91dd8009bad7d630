"""An operator releases high-risk records, so that retention may prune them."""

from config.settings import Settings
from core.errors import Refused
from core.flow.intake import Intake
from core.flow.operating import PAGE, change_each
from core.store import retention
from core.store.ledger import Ledger
from core.store.records import Request


def dispose(ledger: Ledger, settings: Settings, request: Request, by: str) -> None:
    """Releases a high-risk record to the ordinary limits. A control, for `Operator.act`."""
    if request.ended_at is None:
        raise Refused(f"request {request.id} is {request.state}; it can be released once it has ended")
    if not request.risky:
        raise Refused(f"request {request.id} ran no write and was never held, so it needs no disposition")
    if (request.disposed_at or 0) < request.ended_at:  # never so once it is pruned
        request.disposed_at = ledger.now
        ledger.record(request, "disposed", by=by)


async def dispose_older(intake: Intake, ended_before: float, by: str) -> int:
    """Releases every high-risk record that ended before that time. Returns how many."""

    def release(request_id: str, ledger: Ledger) -> bool:
        request = ledger.request(request_id)
        if due := request.ended_at is not None and request.ended_at < ended_before:
            dispose(ledger, intake.settings, request, by)
        return due

    released, after = 0, ""
    while page := await intake.database.aread(retention.undisposed, ended_before, after, PAGE):
        released += await change_each(intake, page, release)
        after = page[-1][0]
    return released
