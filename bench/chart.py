"""`python -m bench.chart FILE`: draws the comparisons in saved results as an SVG."""

from collections.abc import Iterator
from html import escape
from pathlib import Path

import click

from bench.programs import ROOT
from bench.results import Results, Series, rounded

PANELS = {
    ("throughput", "rate"): "Throughput",
    ("throughput", "CPU"): "CPU, with the servers'",
    ("spread", "rate"): "One message in each chat",
    ("latency", "p50"): "Latency, p50",
    ("slow", "p99 above the 5 s"): "Slow model, p99 above its 5 s",
    ("crash", "kill to last reply"): "From a kill to the last reply",
}
NAMES = {"replyq": "replyq", "dbos": "DBOS", "temporal": "Temporal", "celery": "Celery"}
COLUMNS, WIDTH, HEIGHT, MARGIN = 2, 400, 150, 20
LABEL, BAR, ROW = 70, 240, 22
# The chart brings its own background, so it is readable even where a page's theme is not the system's.
STYLE = """
svg { --back: #fff; --ink: #1f2328; --faint: #59636e; --ours: #0969da; --theirs: #afb8c1 }
@media (prefers-color-scheme: dark) {
  svg { --back: #0d1117; --ink: #e6edf3; --faint: #9198a1; --ours: #4493f8; --theirs: #545d68 }
}
text { font: 13px system-ui, sans-serif; fill: var(--ink) }
.title { font-weight: 600 } .note { font-size: 12px; fill: var(--faint) }
.back { fill: var(--back) } .ours { fill: var(--ours) } .theirs { fill: var(--theirs) }
"""


def draw(results: Results) -> str:
    found = {(series.workload, series.name): series for series in results.series}
    panels = [(title, found[key]) for key, title in PANELS.items() if key in found]
    if not panels:
        raise click.ClickException("these results hold none of the workloads that compare targets")
    width, height = COLUMNS * WIDTH + MARGIN, -(-len(panels) // COLUMNS) * HEIGHT + 2 * MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" role="img">',
        f"<title>replyq beside the same app on other engines</title><style>{STYLE}</style>",
        '<rect class="back" width="100%" height="100%" rx="6"/>',
    ]
    for number, (title, series) in enumerate(panels):
        row, column = divmod(number, COLUMNS)
        place = f"{MARGIN + column * WIDTH} {MARGIN + row * HEIGHT}"
        lines += [f'<g transform="translate({place})">', *_panel(title, series), "</g>"]
    runs = min(len(values) for _, series in panels for values in series.runs.values())
    note = f"Medians of {runs} interleaved runs. {results.machine}."
    note += f" Sizes scaled by {results.scale:g}." * (results.scale != 1)
    return "\n".join(
        [*lines, f'<text class="note" x="{MARGIN}" y="{height - 14}">{escape(note)}</text>', "</svg>\n"]
    )


def _panel(title: str, series: Series) -> Iterator[str]:
    yield f'<text class="title" y="12">{escape(title)}</text>'
    better = "more" if series.more_is_better else "less"
    yield f'<text class="note" y="29">{series.unit}; {better} is better</text>'
    medians = series.medians
    for row, target in enumerate(target for target in NAMES if target in medians):
        top, length = 40 + row * ROW, BAR * medians[target] / max(medians.values())
        whose = "ours" if target == "replyq" else "theirs"
        yield f'<text y="{top + 12}">{NAMES[target]}</text>'
        yield f'<rect class="{whose}" x="{LABEL}" y="{top}" width="{length:.1f}" height="16" rx="2"/>'
        yield f'<text x="{LABEL + length + 6:.1f}" y="{top + 12}">{rounded(medians[target])}</text>'


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--output", type=click.Path(path_type=Path), default=ROOT / "docs/images/performance.svg")
def main(file: Path, output: Path) -> None:
    """Draw the results that `python -m bench --json FILE` saved."""
    output.write_text(draw(Results.load(file)))


if __name__ == "__main__":
    main()
