"""The tables of the queue, with their invariants and indexes."""

from sqlalchemy import CheckConstraint, select

from core.store import records
from core.store.schema import belongs_to, index, table

conversations = table(
    "conversations",
    records.Conversation,
    ("id",),
    CheckConstraint("live >= 0 AND unsent >= 0", name="counts_not_negative"),
    CheckConstraint("current IS NULL OR worker IS NOT NULL", name="current_is_claimed"),
    index("conversations_by_chat", "chat"),
    index("conversations_due", "due_at", where="due_at IS NOT NULL"),
    index("conversations_send_due", "send_at", where="send_at IS NOT NULL"),
    index("conversations_claimed", "worker", where="worker IS NOT NULL"),
    index("conversations_sending", "courier", where="courier IS NOT NULL"),
)

requests = table(
    "requests",
    records.Request,
    ("id",),
    belongs_to("conversation_id", "conversations"),
    CheckConstraint(
        "(state IN ('failed', 'answered', 'stopped', 'superseded')) = (ended_at IS NOT NULL)",
        name="end_has_time",
    ),
    CheckConstraint("state <> 'waiting' OR due_at IS NOT NULL", name="waiting_has_due_time"),
    CheckConstraint("state <> 'answered' OR reply IS NOT NULL", name="answered_has_reply"),
    CheckConstraint("(state IN ('asking', 'held')) = (awaiting IS NOT NULL)", name="awaiting_has_subject"),
    index("requests_one_running", "conversation_id", where="state = 'running'", unique=True),
    index("requests_open", "conversation_id", "state", "id", where="ended_at IS NULL"),
    index("requests_of_conversation", "conversation_id", "id"),
    index("requests_transcript", "conversation_id", "turn", where="turn IS NOT NULL", unique=True),
    # For operators' lists. The queue's own lookups leave out its condition, so no plan of theirs can take it.
    index("requests_unanswered", "state", "id", where="turn IS NULL"),
)

journal = table("journal", records.Entry, ("request_id", "seq"), belongs_to("request_id", "requests"))

# A journal begins with its request and is only deleted whole, so its first entry stands for the runtime record.
# A mark in the request's own row would cost more than all the deletes.
first_entry = journal.c.seq == 1
# Not NOT EXISTS, for which PostgreSQL may read the whole journal to list one page.
pruned = (
    select(journal.c.seq).where(journal.c.request_id == requests.c.id, first_entry).scalar_subquery().is_(None)
)

steps = table(
    "steps",
    records.Step,
    ("request_id", "run", "name"),
    belongs_to("request_id", "requests"),
    CheckConstraint("(state = 'done') = (result IS NOT NULL)", name="done_has_result"),
)

outbox = table(
    "outbox",
    records.Outgoing,
    ("id",),
    belongs_to("conversation_id", "conversations"),
    belongs_to("request_id", "requests"),
    CheckConstraint("(state IN ('sent', 'failed')) = (ended_at IS NOT NULL)", name="delivery_end_has_time"),
    index("outbox_one_sending", "conversation_id", where="state = 'sending'", unique=True),
    index("outbox_open", "conversation_id", "state", "id", where="ended_at IS NULL"),
    index("outbox_of_request", "request_id"),
    index("outbox_undelivered", "request_id", where="state = 'failed'"),
)

outbox_parts = table(
    "outbox_parts", records.OutgoingPart, ("outgoing_id", "number"), belongs_to("outgoing_id", "outbox")
)

receipts = table("receipts", records.Receipt, ("id",), index("receipts_by_age", "at"))

blobs = table(
    "blobs",
    records.Blob,
    ("id",),
    belongs_to("request_id", "requests"),
    index("blobs_of_request", "request_id"),
)

people = table(
    "people",
    records.Person,
    ("channel", "sender"),
    index("people_by_code", "code", where="code IS NOT NULL", unique=True),
)

spend = table("spend", records.Spend, ("day", "project", "channel", "sender"))
tallies = table("tallies", records.Tally, ("slot", "name"))
leases = table("leases", records.Lease, ("id",))
cursors = table("cursors", records.Cursor, ("channel", "name"))
pauses = table("pauses", records.Pause, ("channel", "chat"))
projects = table("projects", records.StoredProject, ("name",))
revisions = table("revisions", records.Revisions, ("id",), CheckConstraint("id = 1", name="one_row"))
