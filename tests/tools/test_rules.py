"""Batches, shaping, stalls, names and trimming: the decisions that need no server."""

import asyncio
import json
import re

from hypothesis import given
from hypothesis import strategies as st

from core.agents.model.dialogue import Dialogue, Round
from core.agents.protocol import Exchange, Prompt
from core.rules.batches import batches
from core.rules.shaping import shape
from core.rules.stalls import Stalls, Use
from core.tools.builtins import BUILTINS
from core.tools.execution import READS_AT_ONCE, Execution
from core.tools.hooks import Hooks
from core.tools.table import Output, Tool, table
from tests.tools.rig import MemoryTurn


def tool(name, work=None, **traits):
    async def prepare(turn, step, arguments):
        return lambda: work(**arguments)

    return Tool(name, "", {"type": "object", "properties": {}}, prepare, **traits)


async def execute(tools, *calls, turn=None, prefix="tool"):
    made = [{"id": "", "name": name, "arguments": json.dumps(arguments)} for name, arguments in calls]
    results = await Execution(turn or MemoryTurn(), table(tools), Hooks({})).run(prefix, made)
    return [result["text"] for result in results]


def test_neighbouring_reads_share_a_batch_and_a_write_is_a_barrier():
    assert batches([True, True, False, False, True]) == [[0, 1], [2], [3], [4]]


@given(st.lists(st.tuples(st.booleans(), st.sampled_from("xy"), st.integers(0, 5)), max_size=12))
def test_any_batch_gives_the_results_of_one_call_at_a_time(plan):
    files = {"x": 0, "y": 0}

    async def work(path, delay, edit):
        for _ in range(delay):
            await asyncio.sleep(0)
        files[path] += edit
        return Output(f"{path}={files[path]}")

    async def one_at_a_time():
        return [(await work(**arguments)).text for _, arguments in calls]

    calls = [("edit" if e else "read", {"path": path, "delay": delay, "edit": e}) for e, path, delay in plan]
    expected = asyncio.run(one_at_a_time())
    files.update(x=0, y=0)
    assert asyncio.run(execute([tool("read", work), tool("edit", work, effect="write")], *calls)) == expected


async def test_reads_overlap_up_to_a_bound():
    running, seen = [], []

    async def work():
        running.append(1)
        await asyncio.sleep(0)
        seen.append(len(running))
        running.pop()
        return Output("")

    await execute([tool("read", work)], *[("read", {})] * 40)
    assert max(seen) == READS_AT_ONCE


def unfolded(text):
    pattern = r"([^\n]*\n)\[the line above, (\d+) more times\]\n"
    return re.sub(pattern, lambda found: found[1] * (int(found[2]) + 1), text)


lines = st.sampled_from(
    ["ok\n", "ok\r\n", "\n", "error: no\n", "好😀" * 9 + "\n", "open end", "[the line above, 2 more times]\n"]
)
outputs = st.lists(st.tuples(lines | st.text(), st.integers(1, 60))).map(
    lambda runs: "".join(a * n for a, n in runs)
)


@given(outputs, st.integers(1, 2000), st.booleans())
def test_the_original_can_always_be_rebuilt(original, limit, failed):
    shaped = shape(original, limit, failed=failed)
    shown = shaped.text if shaped.covers == len(shaped.text) else unfolded(shaped.text)
    assert len(shaped.text) <= limit
    assert shown + original[shaped.covers :] == original


def test_only_identical_neighbouring_lines_fold_and_errors_never_do():
    paths = "".join(f"src/app/module_{number}.py\n" for number in range(12))
    assert shape(paths, 1000).text == paths
    assert shape("still waiting\n" * 50, 1000).text == "still waiting\n[the line above, 49 more times]\n"
    for text, failed in (
        ("ERROR: disk full\n" * 9, False),
        ("still waiting\n" * 9, True),
        ("a\nb\n" * 40, False),
    ):
        assert shape(text, 1000, failed=failed).text == text


async def test_following_the_notes_reads_a_cut_output_to_its_last_character():
    original, turn = "".join(f"{number} 好😀\n" for number in range(9000)), MemoryTurn()

    async def work():
        return Output(original)

    tools = [tool("dump", work, output_chars=500), BUILTINS["read_output"]]
    [text] = await execute(tools, ("dump", {}), turn=turn)
    read = ""
    while True:
        page, _, note = text.rpartition("\n")
        read += page
        if not (found := re.search(r'id="(.+)", offset=(\d+)', note)):
            break
        arguments = {"id": found[1], "offset": int(found[2])}
        [text] = await execute(tools, ("read_output", arguments), turn=turn, prefix=found[2])
    assert read == original


def nudged_rounds(rounds):
    stalls = Stalls()
    return {number: nudge for number, uses in enumerate(rounds, 1) if (nudge := stalls.after(uses))}


def test_fifteen_rounds_of_only_reads_earn_one_nudge():
    reads = [[Use("read", str(number), "read", "text", False)] for number in range(40)]
    assert list(nudged_rounds(reads)) == [15]
    assert list(nudged_rounds([*reads[:10], [Use("edit", "", "write", "", False)], *reads[10:]])) == [26]


def test_the_same_call_earns_a_nudge_only_with_the_same_result():
    assert list(nudged_rounds([[Use("poll", "{}", "read", "busy", False)]] * 9)) == [3]
    assert nudged_rounds([Use("poll", "{}", "read", f"{number}%", False)] for number in range(9)) == {}


def test_mounting_errors_earn_one_nudge():
    assert list(nudged_rounds([Use("edit", str(number), "write", "no", True)] for number in range(12))) == [5]


@given(
    st.sets(
        st.tuples(
            st.sampled_from("ab"),
            st.sampled_from(["x", "a__x", "x.y", "x_y", "read_output"]) | st.text(min_size=1, max_size=80),
        )
    )
)
def test_every_tool_gets_its_own_name_that_providers_accept(offered):
    named = table([*BUILTINS.values(), *(tool(name, server=server) for server, name in sorted(offered))])
    assert len(named) == len(offered) + len(BUILTINS)
    assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in named)
    assert not named["read_output"].server


@given(st.lists(st.integers(0, 900)), st.lists(st.lists(st.integers(0, 900), min_size=1)), st.integers(0, 5000))
def test_trimming_keeps_the_message_the_newest_history_and_a_result_for_every_call(history, rounds, limit):
    whole = Dialogue(
        "",
        Prompt("the message"),
        [Exchange("q" * size, str(number)) for number, size in enumerate(history)],
        [
            Round({"text": "", "calls": [{"arguments": "{}"}] * len(r)}, [{"text": "r" * n} for n in r])
            for r in rounds
        ],
    )
    fitted = whole.fitted(limit, spare_latest=False)
    assert fitted.prompt == whole.prompt
    assert fitted.history == whole.history[len(history) - len(fitted.history) :]
    assert [len(past.results) for past in fitted.rounds] == [len(sizes) for sizes in rounds]
    assert fitted.size() <= max(limit, whole.fitted(0, spare_latest=False).size())
