from typing import Literal

from config.channels.base import CommonChannelSettings


class SlackSettings(CommonChannelSettings):
    kind: Literal["slack"]
    mode: Literal["socket", "webhook"] = "socket"
