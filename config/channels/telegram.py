from typing import Literal

from config.channels.base import CommonChannelSettings


class TelegramSettings(CommonChannelSettings):
    kind: Literal["telegram"]
    mode: Literal["poll", "webhook"] = "poll"
