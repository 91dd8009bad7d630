"""Lessons and scheduled messages."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "lesson_reports",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("request_id", sa.Text(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("tools", sa.Text(), nullable=False),
        sa.Column("failed", sa.Text(), nullable=False),
        sa.Column("injected", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="lesson_reports_pk"),
    )
    op.create_table(
        "lesson_events",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("lesson_id", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.Column("seq", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.CheckConstraint(
            "type IN ('failure_observed', 'guard_evidence', 'exposure', 'operator_action')",
            name="lesson_events_type_known",
        ),
        sa.PrimaryKeyConstraint("seq", name="lesson_events_pk"),
    )
    op.create_index("lesson_events_by_id", "lesson_events", ["id"], unique=True)
    op.create_index("lesson_events_of_lesson", "lesson_events", ["lesson_id", "seq"])
    op.create_index("lesson_events_of_run", "lesson_events", ["run_id"])
    op.create_table(
        "lessons",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("tool", sa.Text()),
        sa.Column("rule", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("last_failed_at", sa.Double(), nullable=False),
        sa.Column("transitions", sa.Text(), nullable=False),
        sa.Column("opened_at", sa.Double(), nullable=False),
        sa.Column("failure_runs", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("has_evidence", sa.Boolean(), nullable=False),
        sa.Column("unassisted_successes", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("seal", sa.BigInteger(), nullable=False),
        sa.CheckConstraint(
            "status IN ('candidate', 'probationary', 'verified', 'enforced', 'expired', 'rejected', 'deprecated')",
            name="lessons_status_known",
        ),
        sa.PrimaryKeyConstraint("id", name="lessons_pk"),
    )
    op.create_index("lessons_by_number", "lessons", ["number"], unique=True)
    op.create_index(
        "lessons_of_tool",
        "lessons",
        ["project", "tool"],
        postgresql_where=sa.text("tool IS NOT NULL"),
        sqlite_where=sa.text("tool IS NOT NULL"),
    )
    op.create_index(
        "lessons_retrievable",
        "lessons",
        ["project"],
        postgresql_where=sa.text("status IN ('verified', 'enforced')"),
        sqlite_where=sa.text("status IN ('verified', 'enforced')"),
    )
    op.create_index(
        "lessons_standing",
        "lessons",
        ["project", "status", "last_failed_at"],
        postgresql_where=sa.text("(status = 'enforced' OR (status = 'verified' AND tool IS NOT NULL))"),
        sqlite_where=sa.text("(status = 'enforced' OR (status = 'verified' AND tool IS NOT NULL))"),
    )
    op.create_table(
        "lesson_terms",
        sa.Column("term", KEY, nullable=False),
        sa.Column("lessons", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("term", name="lesson_terms_pk"),
    )
    op.create_table(
        "lesson_head",
        sa.Column("evaluator", sa.Text(), nullable=False),
        sa.Column("seq", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("retrievable", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("seals", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("postings", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("fault", sa.Text()),
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("id", name="lesson_head_pk"),
    )
    op.create_table(
        "schedules",
        sa.Column("id", KEY, nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("conversation_id", KEY, nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("chat", sa.Text(), nullable=False),
        sa.Column("thread", sa.Text(), nullable=False),
        sa.Column("is_group", sa.Boolean(), nullable=False),
        sa.Column("sender", sa.Text(), nullable=False),
        sa.Column("sender_name", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("agent", sa.Text()),
        sa.Column("cron", sa.Text()),
        sa.Column("at", sa.Double()),
        sa.Column("timezone", sa.Text(), nullable=False),
        sa.Column("due_at", sa.Double()),
        sa.Column("fired_at", sa.Double()),
        sa.Column("request_id", sa.Text()),
        sa.Column("refusal", sa.Text()),
        sa.CheckConstraint("source IN ('config', 'operator', 'agent')", name="schedules_source_known"),
        sa.CheckConstraint("(cron IS NULL) <> (at IS NULL)", name="repeats_or_fires_once"),
        sa.PrimaryKeyConstraint("id", name="schedules_pk"),
    )
    op.create_index(
        "schedules_due",
        "schedules",
        ["due_at"],
        postgresql_where=sa.text("due_at IS NOT NULL"),
        sqlite_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index("schedules_of_conversation", "schedules", ["conversation_id", "sender"])
    if op.get_bind().dialect.name == "sqlite":
        op.execute("CREATE VIRTUAL TABLE lesson_search USING fts5(terms, detail=none)")
    else:
        op.execute("CREATE TABLE lesson_search (rowid bigint PRIMARY KEY, terms tsvector NOT NULL)")
        op.execute(
            "CREATE INDEX lesson_search_terms ON lesson_search USING gin (terms) WITH (gin_pending_list_limit = 256)"
        )
