"""Prices and daily caps."""

from pydantic import NonNegativeFloat, NonNegativeInt

from config.base import Section


class Price(Section):
    """US dollars per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat


class Cap(Section):
    tokens: NonNegativeInt | None = None
    usd: NonNegativeFloat | None = None


class SpendSettings(Section):
    prices: dict[str, Price] = {}
    daily_per_sender: Cap | None = None
    daily_per_project: Cap | None = None
