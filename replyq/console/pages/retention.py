"""What retention would keep and prune now."""

import threading
import time
from concurrent.futures import Future, wait

from core.flow import pruning
from core.rules.retention import age_limit
from replyq.console.visits import Context, Look, page
from replyq.gateway.services import Services

PATIENCE_SECONDS = 0.1
REST_FACTOR = 30


class Census:
    """A preview reads every record, so it runs apart from the page, and rests 30 times as long as it took."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counting: Future[None] | None = None
        self._rest_until = 0.0
        self.summary: pruning.Summary | None = None
        self.at = 0.0

    def refresh(self, gateway: Services, now: float) -> None:
        with self._lock:
            if self._counting is None and time.monotonic() > self._rest_until:
                self._counting = Future()
                threading.Thread(target=self._count, args=(gateway, now, self._counting), daemon=True).start()
            if self._counting and wait([self._counting], PATIENCE_SECONDS).done:
                counted, self._counting = self._counting, None
                counted.result()

    def _count(self, gateway: Services, now: float, outcome: Future[None]) -> None:
        began = time.monotonic()
        try:
            self.summary, self.at = pruning.preview(gateway.settings, gateway.database), now
        except Exception as error:
            outcome.set_exception(error)
        else:
            self._rest_until = time.monotonic() + (time.monotonic() - began) * REST_FACTOR
            outcome.set_result(None)


_census = Census()


def gather(look: Look) -> Context:
    _census.refresh(look.visit.gateway, look.pulse.now)
    limits = look.visit.settings.retention
    return {"summary": _census.summary, "at": _census.at, "limits": limits, "days": age_limit(limits)}


ROUTES = [page("/retention", "retention.html", gather)]
