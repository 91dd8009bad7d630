"""Imported once by the fork server, so that each replyq process of a test starts in milliseconds."""

import gc
from importlib import import_module

from config.settings import Settings

MODULES = """
    acp alembic.command celery.apps.beat celery.apps.worker celery.worker.consumer genai_prices.data httpx
    jsonschema kombu.transport.redis mcp openai openai_codex.client psycopg rich.table
    core.agents.model core.channels.telegram core.tools.toolbox replyq.cli replyq.gateway.app tasks.roles
"""

for module in MODULES.split():
    import_module(module)
Settings()  # builds its validator
gc.freeze()
