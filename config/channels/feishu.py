from typing import Literal

from config.channels.base import CommonChannelSettings


class FeishuSettings(CommonChannelSettings):
    kind: Literal["feishu"]
    mode: Literal["socket", "webhook"] = "socket"
