from typing import Literal, Self

from pydantic import model_validator

from config.base import Secret, Url
from config.channels.base import CommonChannelSettings


class MatrixSettings(CommonChannelSettings):
    kind: Literal["matrix"]
    token: Secret
    api_url: Url
    mode: Literal["sync", "webhook"] = "sync"
    webhook_secret: Secret | None = None
    accept_invites: bool = True

    @model_validator(mode="after")
    def _webhook_has_secret(self) -> Self:
        if self.mode == "webhook" and not self.webhook_secret:
            raise ValueError('mode = "webhook" needs webhook_secret, the hs_token of the application service')
        return self
