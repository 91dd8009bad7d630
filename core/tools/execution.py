"""The one path of every tool call: permission, pre-hook, approval, intent, call, post-hook, record.

A call's recorded result is `{text, effect}`, with `error` if it failed or was refused, and `unreadable` if its
arguments were not a JSON object. `effect` is what the call had, so a refused write counts as a read.
"""

import asyncio
from collections.abc import Mapping, Sequence

from core.agents.protocol import Action, Json, Question, Settled, Turn
from core.rules.batches import batches
from core.rules.shaping import shape
from core.tools.arguments import fault, parsed
from core.tools.builtins import how_to_read
from core.tools.hooks import Hooks
from core.tools.table import Call, Output, Tool

READS_AT_ONCE = 16
STORED_BYTES = 100_000_000
SETTLED = {
    "text": "The call was interrupted and its output is lost, but a person confirmed that it took effect. "
    "Do not repeat it.",
    "effect": "write",
}
DENIED = Output("The call was not made: the person denied it. Do not try it another way.", "denied")
UNREADABLE = Output(
    "The call was not made: its arguments were cut off, or are not a JSON object.", "invalid_arguments"
)


class Execution:
    """The tools of one run."""

    def __init__(self, turn: Turn, table: Mapping[str, Tool], hooks: Hooks) -> None:
        self.turn = turn
        self.table = table
        self.hooks = hooks
        self.slots = asyncio.Semaphore(READS_AT_ONCE)

    @property
    def offered(self) -> list[Tool]:
        return list(self.table.values())

    async def run(self, prefix: str, calls: Sequence[Call]) -> list[Json]:
        """The calls' results, as if they had run one at a time in this order."""
        results: list[Json] = []
        tools = [self.table.get(call["name"]) for call in calls]
        for batch in batches([tool is None or tool.overlappable for tool in tools]):
            steps = [self.result(f"{prefix}.{position + 1}", calls[position]) for position in batch]
            if len(steps) == 1:
                results.append(await steps[0])
                continue
            # When one read breaks, its neighbours still finish, so that the next attempt has their results.
            for ending in await asyncio.gather(*steps, return_exceptions=True):
                if isinstance(ending, BaseException):
                    raise ending
                results.append(ending)
        return results

    async def result(self, step: str, call: Call) -> Json:
        if (result := self.turn.recorded(step)) is None:
            async with self.slots:
                result = await self.attempt(step, call)
        return SETTLED if isinstance(result, Settled) else result

    async def attempt(self, step: str, call: Call) -> Json | Settled:
        tool, arguments = self.table.get(call["name"]), parsed(call["arguments"])
        # Lessons keep labels and argument names, so those that a model made up are left out or marked.
        if tool is None:
            unknown = Output(
                f"There is no tool named {call['name']}. Use one of those offered.", "unknown_tool"
            )
            return await self.refuse(step, "unknown tool", {}, unknown, unreadable=arguments is None)
        if arguments is None:
            return await self.refuse(step, tool.name, {}, UNREADABLE, unreadable=True)
        if problem := fault(arguments, tool.schema):
            declared = {key: value for key, value in arguments.items() if key in tool.schema["properties"]}
            invalid = Output(f"The call was not made: invalid arguments. {problem}", "invalid_arguments")
            return await self.refuse(step, tool.name, declared, invalid)
        if veto := await self.hooks.veto(self.turn, tool, arguments):
            return await self.refuse(step, tool.name, arguments, veto)
        action = Action(tool.name, tool.effect, "tool", arguments, tool.approvers)
        if (
            tool.needs_approval
            and not (await self.turn.ask(f"{step}.approval", Question(action=action))).approved
        ):
            return await self.refuse(step, tool.name, arguments, DENIED)
        work = await tool.prepare(self.turn, step, arguments)

        async def perform() -> Json:
            output = await self.hooks.redact(self.turn, tool, arguments, await work())
            result = {"text": await self.shown(step, tool, output), "effect": tool.effect}
            made_up = sorted(arguments.keys() - tool.schema["properties"].keys())
            return result | {"error": output.error, "made_up": made_up} if output.error else result

        return await self.turn.step(step, action, perform)

    async def refuse(
        self, step: str, label: str, arguments: Json, why: Output, *, unreadable: bool = False
    ) -> Json | Settled:
        async def record() -> Json:
            return {"text": why.text, "effect": "read", "error": why.error} | (
                {"unreadable": True} if unreadable else {}
            )

        return await self.turn.step(step, Action(label, "read", "tool", arguments), record)

    async def shown(self, step: str, tool: Tool, output: Output) -> str:
        """What the model reads. Whatever is not in it is stored, and a note says where."""
        if tool.output_chars is None:
            return output.text
        shaped = shape(output.text, tool.output_chars, failed=bool(output.error))
        lines = [shaped.text] if shaped.text else []
        if shaped.covers < len(output.text):
            offset = len(output.text[: shaped.covers].encode())
            lines.append(f"[The output is cut here. {await self.keep(step, output.text, offset)}]")
        for number, binary in enumerate(output.binary, 1):
            where = await self.keep(f"{step}.{number}", binary.base64, 0)
            lines.append(f"[{binary.media_type[:100]}, stored as base64. {where}]")
        return "\n".join(lines) or "(no output)"

    async def keep(self, name: str, text: str, offset: int) -> str:
        data = text.encode()
        output_id = await self.turn.keep_output(name, data[:STORED_BYTES])
        lost = f", of which the first {STORED_BYTES} are stored" if len(data) > STORED_BYTES else ""
        return f"It has {len(data)} bytes{lost}. {how_to_read(output_id, offset)}"
