"""Settings of a `[channels.NAME]` table, by its `kind`."""

from typing import Annotated

from pydantic import Field

from config.channels.discord import DiscordSettings
from config.channels.feishu import FeishuSettings
from config.channels.matrix import MatrixSettings
from config.channels.slack import SlackSettings
from config.channels.telegram import TelegramSettings

ChannelSettings = Annotated[
    TelegramSettings | SlackSettings | FeishuSettings | DiscordSettings | MatrixSettings,
    Field(discriminator="kind"),
]
