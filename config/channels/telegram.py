import re
from typing import Literal, Self

from pydantic import SecretStr, field_validator, model_validator

from config.base import Secret, Url
from config.channels.base import CommonChannelSettings


class TelegramSettings(CommonChannelSettings):
    kind: Literal["telegram"]
    token: Secret
    mode: Literal["poll", "webhook"] = "poll"
    webhook_secret: Secret | None = None
    webhook_url: Url | None = None
    api_url: Url = "https://api.telegram.org"

    @field_validator("token")
    @classmethod
    def _is_a_bot_token(cls, token: SecretStr) -> SecretStr:
        if not re.fullmatch(r"\d+:[\w-]+", token.get_secret_value(), re.ASCII):
            raise ValueError("must be the token that BotFather gave, which looks like 123456:ABC-def")
        return token

    @field_validator("webhook_secret")
    @classmethod
    def _is_a_secret_token(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret and not re.fullmatch(r"[\w-]{1,256}", secret.get_secret_value(), re.ASCII):
            raise ValueError("Telegram takes at most 256 letters, digits, dashes and underscores")
        return secret

    @model_validator(mode="after")
    def _fits_the_mode(self) -> Self:
        if self.mode == "webhook" and not self.webhook_secret:
            raise ValueError('mode = "webhook" needs a webhook_secret, or anyone could post as any sender')
        if self.mode == "poll" and self.webhook_url:
            raise ValueError('webhook_url needs mode = "webhook"')
        return self
