"""Composes a planning agent and an executor. Each stage is a recorded step, so a finished one never reruns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count

from config.agents.planner import PlannerSettings
from core.agents import Agents
from core.agents.external import ExternalAgent, paragraphs, record
from core.agents.external.process import ProcessAgent
from core.agents.protocol import Action, Agent, Brief, Json, Prompt, Question, Turn
from core.errors import Failure, FailureKind
from core.rules import plans
from core.rules.plans import InvalidPlan, NoAnswer, Plan

ROLES = ("planner", "executor")
MAX_CLARIFICATIONS = 5

PLAN = (
    "Write a short plan, in plain words, for the request below: the goal, the steps, and how to check the "
    "result. List any questions that the person must answer first. Change nothing yet."
)
CONVERT = "Put this plan into the schema. Add nothing: leave empty what it does not say."
COMPLETE = "This plan lacks: {}. Fill that in, and give the whole plan again."
EXECUTE = "The person has approved this plan. Carry it out, do nothing else, and then report the result."
AGAIN = "Your last answer could not be used: {}. Give it again."
DENIED = "The plan was not approved, so nothing was done."


class PlannerAgent(Agent):
    def __init__(self, name: str, settings: PlannerSettings, agents: Agents) -> None:
        self.settings = settings
        self.agents = agents

    def freeze(self) -> Json:
        parts = {role: getattr(self.settings, role) for role in ROLES}
        return {"instructions": self.settings.instructions} | {
            role: {
                "name": name,
                "kind": self.agents.settings.agents[name].kind,
                "frozen": self.agents[name].freeze(),
            }
            for role, name in parts.items()
        }

    async def run(self, brief: Brief, turn: Turn) -> str:
        stages = Stages(self.agents, brief, turn, await self._pinned(brief, turn))
        plan, request = await stages.agree()
        action = Action("plan", "write", approvers=self.settings.approvers)
        if not (await turn.ask("approval", Question(plan.readable, action))).approved:
            return DENIED
        return f"{plan.readable}\n\n**Result:**\n\n{await stages.execute(plan, request)}"

    async def check(self) -> str:
        """Its parts are agents too, and are checked as such."""
        return f"plans with {self.settings.planner} and executes with {self.settings.executor}"

    async def _pinned(self, brief: Brief, turn: Turn) -> Json:
        """Both parts' settings, with the defaults that they had when the run began."""
        for role in ROLES:
            part = brief.frozen.get(role, {})
            today = self.agents.settings.agents.get(part.get("name"))
            if not today or today.kind != part["kind"]:
                raise Failure("settings_gone", f"the {role} that this run began with is gone", kind="gone")
        if isinstance(pinned := turn.recorded("settings"), dict):
            return pinned
        pinned = {}
        for role in ROLES:
            agent, frozen = self.agents[brief.frozen[role]["name"]], brief.frozen[role]["frozen"]
            pinned[role] = await agent.pin(frozen) if isinstance(agent, ExternalAgent) else frozen
        await record(turn, "settings", pinned)
        return pinned


@dataclass(frozen=True, slots=True)
class Stages:
    agents: Agents
    brief: Brief
    turn: Turn
    pinned: Json

    async def agree(self) -> tuple[Plan, str]:
        """A whole plan with no open question, and the request with the person's answers."""
        request = f"The request:\n{self.brief.prompt.text}"
        # An answer begins a new round, whose steps have new names: that is what outdates the earlier ones.
        for round in range(1, MAX_CLARIFICATIONS + 2):
            plan = await self._draft(round, request)
            if not plan.questions:
                return plan, request
            if round <= MAX_CLARIFICATIONS:
                asked = paragraphs(*plan.questions)
                reply = await self.turn.ask(f"clarification-{round}", Question(asked))
                request = paragraphs(request, f"You asked:\n{asked}", f"The person answered:\n{reply.text}")
        raise Failure("invalid_plan", f"still unclear after {MAX_CLARIFICATIONS} answers", kind="permanent")

    async def execute(self, plan: Plan, request: str) -> str:
        prompt = Prompt(paragraphs(EXECUTE, plan.readable, request), self.brief.prompt.images)
        return str((await self._stage("execute", "executor", prompt, _text))["text"])

    async def _draft(self, round: int, request: str) -> Plan:
        prompt = Prompt(paragraphs(PLAN, request), self.brief.prompt.images)
        readable = (await self._stage(f"plan-{round}", "planner", prompt, _text))["text"]
        plan = await self._structured(f"convert-{round}", paragraphs(CONVERT, readable), lambda plan: plan)
        if plan.missing and not plan.questions:
            task = paragraphs(COMPLETE.format(", ".join(plan.missing)), plan.model_dump_json(), request)
            return await self._structured(f"complete-{round}", task, plan.completed_by)
        return plan

    async def _structured(self, name: str, task: str, settle: Callable[[Plan], Plan]) -> Plan:
        def validate(answer: str) -> Json:
            return settle(plans.parse(answer)).model_dump()

        return Plan(**await self._stage(name, "planner", Prompt(task), validate, plans.SCHEMA))

    async def _stage(
        self, name: str, role: str, prompt: Prompt, validate: Callable[[str], Json], schema: Json | None = None
    ) -> Json:
        part = self.brief.frozen[role]["name"]
        brief = replace(
            self.brief,
            prompt=prompt,
            frozen=self.pinned[role],
            context=paragraphs(self.brief.frozen["instructions"], self.brief.context),
            tools=tuple(tool for tool in self.agents.settings.tools_of(part) if tool in self.brief.tools),
            schema=schema,
            read_only=self.brief.read_only or role == "planner",
        )

        async def call() -> Json:
            agent, given = self.agents[part], brief
            # A failed try goes on under its own names, to keep its finished steps. A rejected one would only
            # replay its answer, so the next gets new ones.
            for number in count(1):
                turn = self.turn.stage(f"{name}.{number}", quiet=role == "planner")
                if not isinstance(rejected := turn.recorded("rejected"), dict):
                    break
                again = AGAIN.format(rejected["why"])
                spared = isinstance(agent, ProcessAgent) and agent.heard_last(turn)
                task = Prompt(again) if spared else replace(prompt, text=paragraphs(prompt.text, again))
                given = replace(brief, prompt=task)
            try:
                return validate(await agent.run(given, turn))
            except (NoAnswer, InvalidPlan) as problem:
                await record(turn, "rejected", {"why": str(problem)})
                kind: FailureKind = "permanent" if isinstance(problem, InvalidPlan) else "continuation"
                raise Failure("invalid_plan", f"{name}: {problem}", kind=kind, retry_after=0) from None
            except Failure as failure:
                if failure.kind == "transient":
                    failure.kind = "continuation"
                raise

        result = await self.turn.step(name, Action(name, kind="stage"), call)
        assert isinstance(result, dict)  # only a write is ever settled
        return result


def _text(answer: str) -> Json:
    if not answer.strip():
        raise NoAnswer("the answer is empty")
    return {"text": answer}
