"""The garbage collector's settings for a process that serves."""

import gc

# A turn leaves no cycles behind. At Python's default of 700, collections would only walk the turns in flight.
ALLOCATIONS_A_COLLECTION = 20_000


def settle_heap() -> None:
    """Call it once everything is loaded: no later collection looks at what exists by then."""
    gc.freeze()
    gc.set_threshold(ALLOCATIONS_A_COLLECTION, 1, 1)  # a failure does leave cycles, and they may be old
