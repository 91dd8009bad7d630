from typing import Literal

from config.channels.base import CommonChannelSettings


class MatrixSettings(CommonChannelSettings):
    kind: Literal["matrix"]
    mode: Literal["sync", "webhook"] = "sync"
