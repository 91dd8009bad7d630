"""`python -m bench [WORKLOAD]...`"""

import inspect
import signal
import traceback
from pathlib import Path

import click
import uvloop
from rich.console import Console

from bench.figures import Figures
from bench.results import Results, rounded
from bench.rig import TARGETS, Rig, check
from bench.workloads import WORKLOADS, Workload
from tests.harness.servers import Missing

LISTING = "\b\n" + "\n".join(f"{name:<11}{workload.measure.__doc__}" for name, workload in WORKLOADS.items())


@click.command(epilog=LISTING)
@click.argument("workloads", nargs=-1, type=click.Choice(list(WORKLOADS)), metavar="[WORKLOAD]...")
@click.option("--targets", default=",".join(TARGETS), show_default=True)
@click.option("--runs", type=click.IntRange(1), default=3, show_default=True)
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies every size.")
@click.option("--json", "path", type=click.Path(dir_okay=False, path_type=Path), help="Save every run here.")
def main(workloads: tuple[str, ...], targets: str, runs: int, scale: float, path: Path | None) -> None:
    """Measure replyq from outside, beside the same app on other engines. With no WORKLOAD, all of them run."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped then too
    available, results = _available(targets.split(",")), Results(scale)
    with Rig(scale) as rig:
        for name in workloads or WORKLOADS:
            workload = WORKLOADS[name]
            click.echo(f"\n{name}: {workload.measure.__doc__}" + f" (scaled by {scale:g})" * (scale != 1))
            taking_part = available if workload.rivals else ["replyq"]
            for run in range(1 if workload.repeats_itself else runs):
                first = run % len(taking_part)  # each run begins with another target
                for target in taking_part[first:] + taking_part[:first]:
                    _record(results, rig, name, target)
            Console(width=160, markup=False, highlight=False).print(results.table(name))
            if path:
                results.save(path)
    if results.failures:
        raise click.ClickException("these runs failed:\n" + "\n".join(results.failures))


def _available(targets: list[str]) -> list[str]:
    found = []
    for target in targets:
        if target not in TARGETS:
            raise click.BadParameter(f"{target!r} is not one of {', '.join(TARGETS)}", param_hint="--targets")
        try:
            check(target)
            found.append(target)
        except Missing as reason:
            click.echo(f"Skipping {target}: {reason}")
    if not found:
        raise click.ClickException("none of the targets can run")
    return found


def _record(results: Results, rig: Rig, name: str, target: str) -> None:
    try:
        figures = _measure(WORKLOADS[name], rig, target)
    except Missing as reason:
        raise click.ClickException(str(reason)) from None
    except Exception as error:
        traceback.print_exc()
        results.failures.append(f"{name} on {target}: {error}")
        return
    results.add(name, target, figures)
    if not WORKLOADS[name].repeats_itself:
        seen = ", ".join(f"{figure.name} {rounded(value)}" for figure, value in figures.items())
        click.echo(f"  {target}: {seen}", err=True)


def _measure(workload: Workload, rig: Rig, target: str) -> Figures:
    outcome = workload.measure(rig, *[target] * workload.rivals)
    return uvloop.run(outcome) if inspect.iscoroutine(outcome) else outcome


if __name__ == "__main__":
    main()
