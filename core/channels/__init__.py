"""One module or folder per platform, behind `protocol.Channel`."""

from importlib import import_module

from config.channels import ChannelSettings
from core.channels.protocol import Channel


def open_channel(settings: ChannelSettings) -> Channel:
    # Imported by kind, so that an unused platform costs nothing.
    module = import_module(f"core.channels.{settings.kind}")
    channel: Channel = getattr(module, f"{settings.kind.title()}Channel")(settings)
    return channel
