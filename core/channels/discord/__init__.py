"""Discord: a bot on API v10."""

from core.channels.discord.channel import DiscordChannel

__all__ = ["DiscordChannel"]
