"""The fault campaign's command."""

import shutil
import signal
import tempfile
from pathlib import Path

import click

from tests.campaign.faults import WEIGHTS
from tests.campaign.run import campaign
from tests.campaign.sweep import sweep
from tests.campaign.world import DESKS
from tests.harness.deployment import forks


@click.command()
@click.option("--seed", default=1, show_default=True, help="Decides the traffic, the faults and their order.")
@click.option("--messages", type=click.IntRange(1), default=2000, show_default=True)
@click.option("--faults", type=click.IntRange(0), default=26, show_default=True)
@click.option("--rolling", is_flag=True, help="Each fault is a SIGTERM and a restart of the next process.")
@click.option(
    "--only", type=click.Choice(list(WEIGHTS)), multiple=True, help="Only this fault. May be repeated."
)
@click.option(
    "--desk", "desks", type=click.Choice(list(DESKS)), multiple=True, help="Only this channel's traffic."
)
@click.option(
    "--lease", type=click.FloatRange(1), default=4, show_default=True, help="worker.lease, in seconds."
)
@click.option(
    "--every-commit", is_flag=True, help="Instead, a kill at every commit and outside call of five turns."
)
@click.option("--logs", type=click.Path(path_type=Path), help="A new folder in which to keep every log.")
def main(every_commit, logs, **options):
    """Runs replyq under faults, and checks from outside that it kept its promises."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its servers are stopped
    forks.set_forkserver_preload(["tests.campaign.preload"])
    folder = logs.absolute() if logs else Path(tempfile.mkdtemp(prefix="replyq-campaign-"))
    click.echo(f"The logs are in {folder}, and stay there if the run fails.", err=True)
    report = sweep(folder) if every_commit else campaign(folder, **options)
    click.echo(report)
    if report.failed:
        raise SystemExit(1)
    if not logs:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
