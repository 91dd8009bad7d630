"""Projects, with their goals and bindings."""

from collections.abc import Sequence

import sqlalchemy as sa

from config.registry import Project
from core.rules.registry import Registry
from core.store.database import Database
from core.store.dialects import upsert
from core.store.tables import projects, revisions


def load(connection: sa.Connection) -> Registry:
    documents = connection.scalars(sa.select(projects.c.document).order_by(projects.c.position))
    return Registry(Project.model_validate(document) for document in documents)


def revision(connection: sa.Connection) -> int:
    return int(connection.execute(sa.select(revisions.c.registry)).scalar_one())


def sync(database: Database, incoming: Sequence[Project]) -> tuple[bool, int]:
    """Returns whether anything changed, and the revision. An unchanged sync locks and writes nothing."""
    with database.connect() as connection:
        if not _changes(connection, incoming):
            return False, revision(connection)
    with database.transaction() as connection:
        connection.execute(sa.select(revisions).with_for_update())
        changes = _changes(connection, incoming)
        for position, project in changes:
            document = project.model_dump(mode="json")
            row = upsert(connection, projects).values(
                name=project.project, position=position, document=document
            )
            connection.execute(row.on_conflict_do_update(index_elements=["name"], set_={"document": document}))
        if changes:
            connection.execute(revisions.update().values(registry=revisions.c.registry + 1))
        return bool(changes), revision(connection)


def _changes(connection: sa.Connection, incoming: Sequence[Project]) -> list[tuple[int, Project]]:
    stored = load(connection)
    merged = stored.merged(incoming).projects.values()
    return [(place, new) for place, new in enumerate(merged) if new != stored.projects.get(new.project)]
