"""Telegram, through its Bot API."""

from core.channels.telegram.channel import TelegramChannel

__all__ = ["TelegramChannel"]
