from typing import Literal, Self

from pydantic import model_validator

from config.base import Secret, Url
from config.channels.base import CommonChannelSettings


class SlackSettings(CommonChannelSettings):
    kind: Literal["slack"]
    mode: Literal["socket", "webhook"] = "socket"
    token: Secret
    app_token: Secret | None = None
    signing_secret: Secret | None = None
    api_url: Url = "https://slack.com/api"

    @model_validator(mode="after")
    def _can_receive(self) -> Self:
        if self.mode == "socket" and not self.app_token:
            raise ValueError('Socket Mode needs app_token (xapp-...); for webhooks, set mode = "webhook"')
        if self.mode == "webhook" and not self.signing_secret:
            raise ValueError("webhook mode needs signing_secret, or anyone could pose as Slack")
        return self
