from typing import Literal

from config.channels.base import CommonChannelSettings


class DiscordSettings(CommonChannelSettings):
    kind: Literal["discord"]
    mode: Literal["gateway", "webhook"] = "gateway"
