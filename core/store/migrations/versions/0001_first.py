"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "conversations",
        sa.Column("id", KEY, nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("chat", sa.Text(), nullable=False),
        sa.Column("thread", sa.Text(), nullable=False),
        sa.Column("is_group", sa.Boolean(), nullable=False),
        sa.Column("last_id", sa.Text(), nullable=False),
        sa.Column("live", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("worker", sa.Text()),
        sa.Column("epoch", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("current", sa.Text()),
        sa.Column("nudged", sa.Boolean(), nullable=False),
        sa.Column("due_at", sa.Double()),
        sa.Column("rung_at", sa.Double()),
        sa.Column("queue", sa.Text()),
        sa.Column("waiting_id", sa.Text()),
        sa.Column("unsent", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("courier", sa.Text()),
        sa.Column("send_epoch", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("send_at", sa.Double()),
        sa.Column("turns", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("fresh_after", sa.Text(), nullable=False),
        sa.Column("threads", sa.Text(), nullable=False),
        sa.Column("bot_turns", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("refused", sa.Text()),
        sa.Column("refused_at", sa.Double()),
        sa.CheckConstraint("current IS NULL OR worker IS NOT NULL", name="current_is_claimed"),
        sa.CheckConstraint("live >= 0 AND unsent >= 0", name="counts_not_negative"),
        sa.PrimaryKeyConstraint("id", name="conversations_pk"),
    )
    op.create_index(
        "conversations_by_chat", "conversations", ["chat"], postgresql_where=None, sqlite_where=None
    )
    op.create_index(
        "conversations_claimed",
        "conversations",
        ["worker"],
        postgresql_where=sa.text("worker IS NOT NULL"),
        sqlite_where=sa.text("worker IS NOT NULL"),
    )
    op.create_index(
        "conversations_due",
        "conversations",
        ["due_at"],
        postgresql_where=sa.text("due_at IS NOT NULL"),
        sqlite_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index(
        "conversations_send_due",
        "conversations",
        ["send_at"],
        postgresql_where=sa.text("send_at IS NOT NULL"),
        sqlite_where=sa.text("send_at IS NOT NULL"),
    )
    op.create_index(
        "conversations_sending",
        "conversations",
        ["courier"],
        postgresql_where=sa.text("courier IS NOT NULL"),
        sqlite_where=sa.text("courier IS NOT NULL"),
    )
    op.create_table(
        "cursors",
        sa.Column("channel", KEY, nullable=False),
        sa.Column("name", KEY, nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("channel", "name", name="cursors_pk"),
    )
    op.create_table(
        "leases",
        sa.Column("id", KEY, nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.Column("last_commit", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("id", name="leases_pk"),
    )
    op.create_table(
        "pauses",
        sa.Column("channel", KEY, nullable=False),
        sa.Column("chat", KEY, nullable=False),
        sa.Column("until", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("channel", "chat", name="pauses_pk"),
    )
    op.create_table(
        "people",
        sa.Column("channel", KEY, nullable=False),
        sa.Column("sender", KEY, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("code", sa.Text()),
        sa.Column("at", sa.Double(), nullable=False),
        sa.CheckConstraint("state IN ('pending', 'paired', 'revoked')", name="people_state_known"),
        sa.PrimaryKeyConstraint("channel", "sender", name="people_pk"),
    )
    op.create_index(
        "people_by_code",
        "people",
        ["code"],
        unique=True,
        postgresql_where=sa.text("code IS NOT NULL"),
        sqlite_where=sa.text("code IS NOT NULL"),
    )
    op.create_table(
        "projects",
        sa.Column("name", KEY, nullable=False),
        sa.Column("position", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("document", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="projects_pk"),
    )
    op.create_table(
        "receipts",
        sa.Column("id", KEY, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("sender", sa.Text()),
        sa.Column("conversation_id", KEY),
        sa.Column("request_id", KEY),
        sa.Column("part_id", sa.Text()),
        sa.Column("text", sa.Text()),
        sa.Column("version", sa.Double(), nullable=False),
        sa.Column("deleted", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="receipts_pk"),
    )
    op.create_index("receipts_by_age", "receipts", ["at"], postgresql_where=None, sqlite_where=None)
    op.create_table(
        "revisions",
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("registry", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("access", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("lessons", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.CheckConstraint("id = 1", name="one_row"),
        sa.PrimaryKeyConstraint("id", name="revisions_pk"),
    )
    op.create_table(
        "spend",
        sa.Column("day", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("project", KEY, nullable=False),
        sa.Column("channel", KEY, nullable=False),
        sa.Column("sender", KEY, nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("output_tokens", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("cost", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("day", "project", "channel", "sender", name="spend_pk"),
    )
    op.create_table(
        "tallies",
        sa.Column("slot", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("name", KEY, nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("slot", "name", name="tallies_pk"),
    )
    op.create_table(
        "requests",
        sa.Column("id", KEY, nullable=False),
        sa.Column("conversation_id", KEY, nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("message_id", sa.Text(), nullable=False),
        sa.Column("sender", sa.Text(), nullable=False),
        sa.Column("sender_name", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("queue", sa.Text(), nullable=False),
        sa.Column("tools", sa.Text(), nullable=False),
        sa.Column("wished_agent", sa.Text()),
        sa.Column("quote", sa.Text(), nullable=False),
        sa.Column("files", sa.Text()),
        sa.Column("album", sa.Text(), nullable=False),
        sa.Column("joined", sa.Text()),
        sa.Column("stream", sa.Boolean(), nullable=False),
        sa.Column("trace", sa.Text()),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("entries", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("attempts", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("budget", sa.Text()),
        sa.Column("due_at", sa.Double()),
        sa.Column("hurried", sa.Boolean(), nullable=False),
        sa.Column("hurry_after", sa.Double(), nullable=False),
        sa.Column("stop", sa.Text()),
        sa.Column("new_text", sa.Text()),
        sa.Column("merged_into", sa.Text()),
        sa.Column("run", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("frozen", sa.Text()),
        sa.Column("awaiting", sa.Text()),
        sa.Column("draft", sa.Text()),
        sa.Column("partial", sa.Text()),
        sa.Column("heard", sa.Text()),
        sa.Column("reply", sa.Text()),
        sa.Column("turn", sa.BigInteger(), autoincrement=False),
        sa.Column("input_tokens", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("output_tokens", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("cost", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double()),
        sa.Column("size", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("risky", sa.Boolean(), nullable=False),
        sa.Column("disposed_at", sa.Double()),
        sa.CheckConstraint(
            "(state IN ('asking', 'held')) = (awaiting IS NOT NULL)", name="awaiting_has_subject"
        ),
        sa.CheckConstraint(
            "(state IN ('failed', 'answered', 'stopped', 'superseded')) = (ended_at IS NOT NULL)",
            name="end_has_time",
        ),
        sa.CheckConstraint("state <> 'answered' OR reply IS NOT NULL", name="answered_has_reply"),
        sa.CheckConstraint("state <> 'waiting' OR due_at IS NOT NULL", name="waiting_has_due_time"),
        sa.CheckConstraint(
            "state IN ('queued', 'running', 'waiting', 'asking', 'held', 'failed', 'answered', 'stopped', 'superseded')",
            name="requests_state_known",
        ),
        sa.ForeignKeyConstraint(
            ["conversation_id"], ["conversations.id"], name="requests_conversation_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="requests_pk"),
    )
    op.create_index(
        "requests_of_conversation",
        "requests",
        ["conversation_id", "id"],
        postgresql_where=None,
        sqlite_where=None,
    )
    op.create_index(
        "requests_one_running",
        "requests",
        ["conversation_id"],
        unique=True,
        postgresql_where=sa.text("state = 'running'"),
        sqlite_where=sa.text("state = 'running'"),
    )
    op.create_index(
        "requests_open",
        "requests",
        ["conversation_id", "state", "id"],
        postgresql_where=sa.text("ended_at IS NULL"),
        sqlite_where=sa.text("ended_at IS NULL"),
    )
    op.create_index(
        "requests_transcript",
        "requests",
        ["conversation_id", "turn"],
        unique=True,
        postgresql_where=sa.text("turn IS NOT NULL"),
        sqlite_where=sa.text("turn IS NOT NULL"),
    )
    op.create_index(
        "requests_unanswered",
        "requests",
        ["state", "id"],
        postgresql_where=sa.text("turn IS NULL"),
        sqlite_where=sa.text("turn IS NULL"),
    )
    op.create_table(
        "blobs",
        sa.Column("id", KEY, nullable=False),
        sa.Column("request_id", KEY, nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["request_id"], ["requests.id"], name="blobs_request_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="blobs_pk"),
    )
    op.create_index("blobs_of_request", "blobs", ["request_id"], postgresql_where=None, sqlite_where=None)
    op.create_table(
        "journal",
        sa.Column("request_id", KEY, nullable=False),
        sa.Column("seq", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["request_id"], ["requests.id"], name="journal_request_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("request_id", "seq", name="journal_pk"),
    )
    op.create_table(
        "outbox",
        sa.Column("id", KEY, nullable=False),
        sa.Column("conversation_id", KEY, nullable=False),
        sa.Column("request_id", KEY),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("reply_to", sa.Text(), nullable=False),
        sa.Column("queued_at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("trace", sa.Text()),
        sa.Column("buttons", sa.Text()),
        sa.Column("draft", sa.Text()),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("parts", sa.BigInteger(), autoincrement=False),
        sa.Column("sent_parts", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("tries", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("tried_at", sa.Double()),
        sa.Column("doubt_since", sa.Double()),
        sa.Column("error", sa.Text()),
        sa.Column("ended_at", sa.Double()),
        sa.CheckConstraint(
            "(state IN ('sent', 'failed')) = (ended_at IS NOT NULL)", name="delivery_end_has_time"
        ),
        sa.CheckConstraint("kind IN ('reply', 'notice')", name="outbox_kind_known"),
        sa.CheckConstraint("state IN ('pending', 'sending', 'sent', 'failed')", name="outbox_state_known"),
        sa.ForeignKeyConstraint(
            ["conversation_id"], ["conversations.id"], name="outbox_conversation_id_fk", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["request_id"], ["requests.id"], name="outbox_request_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="outbox_pk"),
    )
    op.create_table(
        "outbox_parts",
        sa.Column("outgoing_id", KEY, nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("content", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["outgoing_id"], ["outbox.id"], name="outbox_parts_outgoing_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("outgoing_id", "number", name="outbox_parts_pk"),
    )
    op.create_index("outbox_of_request", "outbox", ["request_id"], postgresql_where=None, sqlite_where=None)
    op.create_index(
        "outbox_one_sending",
        "outbox",
        ["conversation_id"],
        unique=True,
        postgresql_where=sa.text("state = 'sending'"),
        sqlite_where=sa.text("state = 'sending'"),
    )
    op.create_index(
        "outbox_open",
        "outbox",
        ["conversation_id", "state", "id"],
        postgresql_where=sa.text("ended_at IS NULL"),
        sqlite_where=sa.text("ended_at IS NULL"),
    )
    op.create_index(
        "outbox_undelivered",
        "outbox",
        ["request_id"],
        postgresql_where=sa.text("state = 'failed'"),
        sqlite_where=sa.text("state = 'failed'"),
    )
    op.create_table(
        "steps",
        sa.Column("request_id", KEY, nullable=False),
        sa.Column("run", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("name", KEY, nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("effect", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("approvers", sa.Text(), nullable=False),
        sa.Column("arguments", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("result", sa.Text()),
        sa.Column("failures", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("seq", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.CheckConstraint("(state = 'done') = (result IS NOT NULL)", name="done_has_result"),
        sa.CheckConstraint("approvers IN ('sender', 'admins')", name="steps_approvers_known"),
        sa.CheckConstraint("effect IN ('read', 'write', 'idempotent')", name="steps_effect_known"),
        sa.CheckConstraint(
            "kind IN ('model', 'tool', 'handover', 'stage', 'question', 'other')", name="steps_kind_known"
        ),
        sa.CheckConstraint(
            "state IN ('begun', 'unsent', 'ended', 'done', 'settled')", name="steps_state_known"
        ),
        sa.ForeignKeyConstraint(
            ["request_id"], ["requests.id"], name="steps_request_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("request_id", "run", "name", name="steps_pk"),
    )
    op.execute("INSERT INTO revisions (id, registry, access, lessons) VALUES (1, 0, 0, 0)")
