"""The console."""

from fastapi import FastAPI

from config.settings import Settings


def mount(app: FastAPI) -> None:
    pass


def sign_in_link(settings: Settings) -> str:
    return f"http://{settings.server.host}:{settings.server.port}/"
