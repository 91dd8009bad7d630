"""Imported once by the fork server, so that each replyq process of a test starts in milliseconds."""

import acp  # noqa: F401
import alembic.command  # noqa: F401
import celery.apps.beat
import celery.apps.worker
import celery.worker.consumer  # noqa: F401
import fastapi  # noqa: F401
import httpx  # noqa: F401
import kombu.transport.redis  # noqa: F401
import mcp  # noqa: F401
import openai.resources.chat  # noqa: F401
import openai_codex.client  # noqa: F401
import psycopg  # noqa: F401
import rich.table  # noqa: F401
import sqlalchemy.dialects.postgresql
import sqlalchemy.dialects.sqlite  # noqa: F401
import uvicorn  # noqa: F401

import core.channels.http  # noqa: F401
