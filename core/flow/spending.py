"""What tokens cost, and the daily caps."""

from collections.abc import Callable
from functools import lru_cache, partial

from config.settings import Settings
from core.errors import Failure
from core.flow.claims import Run
from core.store import spend
from core.store.database import Database, outwait
from core.store.spend import Usage


def priced(settings: Settings, model: str, input_tokens: int, output_tokens: int) -> Usage:
    """`model` is `provider:name`. One with no known price costs nothing."""
    prices = settings.spend.prices
    if price := prices.get(model) or prices.get(model.partition(":")[2]):
        cost = (input_tokens * price.input + output_tokens * price.output) / 1e6
    else:
        cost = list_price(model)(input_tokens, output_tokens)
    return Usage(input_tokens, output_tokens, cost)


@lru_cache(maxsize=256)
def list_price(model: str) -> Callable[[int, int], float]:
    import genai_prices

    provider, _, name = model.partition(":") if ":" in model else ("", "", model)

    def cost(input_tokens: int, output_tokens: int) -> float:
        usage = genai_prices.Usage(input_tokens=input_tokens, output_tokens=output_tokens)
        return float(genai_prices.calc_price(usage, name, provider_id=provider or None).total_price)

    try:
        cost(1, 1)
    except LookupError:
        return lambda input_tokens, output_tokens: 0.0
    return cost


async def check_caps(database: Database, settings: Settings, run: Run) -> None:
    """Asked before every model call. Calls that are already under way can take a total past its cap."""
    caps = (
        (
            "sender",
            settings.spend.daily_per_sender,
            {"channel": run.conversation.channel, "sender": run.request.sender},
        ),
        ("project", settings.spend.daily_per_project, {"project": run.request.project}),
    )
    for whose, cap, key in caps:
        if cap is None:
            continue
        used = await outwait(partial(database.aread, spend.today, **key))
        totals = (used.input_tokens + used.output_tokens, cap.tokens), (used.cost, cap.usd)
        if any(limit is not None and total >= limit for total, limit in totals):
            raise Failure(
                "spend_cap", f"spend.daily_per_{whose} is reached", kind="permanent", outcome="unsent"
            )
