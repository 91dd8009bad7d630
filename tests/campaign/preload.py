"""Imported once by the fork server, so that a campaign's hundreds of restarts cost little."""

import core.agents.model.chat_completions
import core.channels.slack
import core.channels.telegram
import core.tools.toolbox  # noqa: F401
import replyq.cli
import replyq.gateway.app  # noqa: F401
import tasks.roles  # noqa: F401
import tests.campaign.cluster
import tests.harness.preload  # noqa: F401
