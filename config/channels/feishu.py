from typing import Literal, Self

from pydantic import model_validator

from config.base import Id, Secret, Url
from config.channels.base import CommonChannelSettings


class FeishuSettings(CommonChannelSettings):
    kind: Literal["feishu"]
    mode: Literal["socket", "webhook"] = "socket"
    app_id: Id
    app_secret: Secret
    encrypt_key: Secret | None = None
    verification_token: Secret | None = None
    api_url: Url = "https://open.feishu.cn"

    @model_validator(mode="after")
    def _can_receive(self) -> Self:
        if self.mode == "webhook" and not (self.encrypt_key or self.verification_token):
            raise ValueError(
                "webhook mode needs encrypt_key or verification_token, or anyone could pose as Feishu"
            )
        return self
