"""Makes an agent's brief: the message with its files, the history, the goals, and what went before."""

from core.agents.protocol import Brief, Exchange, Prompt
from core.channels.protocol import Channel
from core.flow import attachments, learning, merging
from core.flow.claims import Run
from core.flow.recovery import writes_done
from core.flow.turn import RecordedTurn
from core.rules.notices import recovery_context


async def prepare(turn: RecordedTurn, channel: Channel | None) -> Brief:
    run = turn.attempt.run
    request = run.request
    assert request.frozen is not None
    prompt = await _prompt(turn, channel)
    return Brief(
        prompt=prompt,
        frozen=request.frozen["settings"],
        history=[Exchange(said.text, said.reply) for said in run.history if run.sees(said.request_id)],
        context="\n\n".join(filter(None, (_goals(run), await learning.recall(turn, prompt.text)))),
        recovery=recovery_context(run.journal, writes_done(request, run.steps)),
        tools=tuple(request.tools),
    )


async def _prompt(turn: RecordedTurn, channel: Channel | None) -> Prompt:
    run = turn.attempt.run
    request = run.request
    # Those that steered the turn come back at their own step.
    parts = [part for part in merging.parts(request) if "step" not in part]
    text = "\n\n".join(part["text"] for part in parts if part["text"])
    if run.conversation.is_group:
        text = f"{' '.join((request.sender_name or request.sender).split())}: {text}"
    if quoted := [line for part in parts for line in part["quote"].splitlines()]:
        text = "".join(f"> {line}\n" for line in quoted) + f"\n{text}"
    files = [file for part in parts for file in part["files"]]
    if not (files and channel):
        return Prompt(text)
    read = [await attachments.read(turn, channel, file) for file in files]
    texts = [text, *(prompt.text for prompt in read)]
    return Prompt("\n\n".join(filter(None, texts)), tuple(image for prompt in read for image in prompt.images))


def _goals(run: Run) -> str:
    goals = run.directory.registry.goals(run.request.project)
    return (
        "\n".join(["Standing instructions for this project:", *(f"- {goal}" for goal in goals)])
        if goals
        else ""
    )
