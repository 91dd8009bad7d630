"""Who may talk to which project. Read for every message, so cached until its revision changes."""

from dataclasses import dataclass, field

import sqlalchemy as sa

from config.settings import LOCAL_CHANNELS, Settings
from core.rules.registry import Registry
from core.store import people, registry
from core.store.records import Revisions
from core.store.tables import revisions


@dataclass(frozen=True)
class Directory:
    revisions: Revisions = field(default_factory=Revisions)
    registry: Registry = field(default_factory=Registry)
    access: dict[tuple[str, str], bool] = field(
        default_factory=dict
    )  # paired or revoked, by channel and sender

    def allows(self, settings: Settings, channel: str, sender: str) -> bool:
        """An operator's decision comes before the settings, so that one person can be let out of `"*"`."""
        if (decided := self.access.get((channel, sender))) is not None:
            return decided
        if configured := settings.channels.get(channel):
            return "*" in configured.allow or sender in configured.allow or sender in configured.admins
        return channel in LOCAL_CHANNELS

    def at(self, connection: sa.Connection, present: Revisions) -> "Directory":
        if present == self.revisions:
            return self
        return Directory(
            present,
            self.registry if present.registry == self.revisions.registry else registry.load(connection),
            self.access if present.access == self.revisions.access else people.decided(connection),
        )


def load(connection: sa.Connection, cached: Directory | None = None) -> Directory:
    return (cached or Directory()).at(connection, Revisions(*connection.execute(sa.select(revisions)).one()))
