"""Slack, by Socket Mode or the Events API."""

from core.channels.slack.channel import SlackChannel

__all__ = ["SlackChannel"]
