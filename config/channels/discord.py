from typing import Annotated, Literal, Self

from pydantic import StringConstraints, model_validator

from config.base import Secret, Url
from config.channels.base import CommonChannelSettings

PublicKey = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[0-9a-fA-F]{64}$")]


class DiscordSettings(CommonChannelSettings):
    kind: Literal["discord"]
    token: Secret
    api_url: Url = "https://discord.com/api/v10"
    # Messages come by the gateway in either mode; "webhook" takes button presses by HTTP.
    mode: Literal["gateway", "webhook"] = "gateway"
    public_key: PublicKey | None = None

    @model_validator(mode="after")
    def _webhook_has_key(self) -> Self:
        if self.mode == "webhook" and not self.public_key:
            raise ValueError('mode = "webhook" needs public_key, from the General Information page of the app')
        return self
