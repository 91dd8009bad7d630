"""One module or folder per platform, behind `protocol.Channel`."""

from importlib import import_module

from config.channels import ChannelSettings
from config.settings import Settings
from core.channels.protocol import Channel


def open_channel(settings: ChannelSettings) -> Channel:
    # Imported by kind, so that an unused platform costs nothing.
    module = import_module(f"core.channels.{settings.kind}")
    channel: Channel = getattr(module, f"{settings.kind.title()}Channel")(settings)
    return channel


class Channels(dict[str, Channel]):
    """The configured channels, by name, for use on one event loop."""

    def __init__(self, settings: Settings) -> None:
        super().__init__((name, open_channel(channel)) for name, channel in settings.channels.items())

    async def close(self) -> None:
        for channel in self.values():
            await channel.close()
