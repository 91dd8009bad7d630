"""A PDF's text, read in a process of its own: a small file can unpack into hours of work and gigabytes."""

import contextlib
import io
import resource
import sys

LONGEST_TEXT = 200_000
MOST_PAGES = 500
CPU_SECONDS = 10
MEMORY_BYTES = 500_000_000


def main() -> None:
    for kind, limit in ((resource.RLIMIT_CPU, CPU_SECONDS), (resource.RLIMIT_AS, MEMORY_BYTES)):
        with contextlib.suppress(ValueError):  # macOS has no limit on memory
            resource.setrlimit(kind, (limit, limit))
    from pypdf import PdfReader

    text = ""
    for number, page in enumerate(PdfReader(io.BytesIO(sys.stdin.buffer.read())).pages):
        if number == MOST_PAGES or len(text) > LONGEST_TEXT:
            text += "[Cut here: later pages are over the limit.]"
            break
        text += f"{page.extract_text()}\n"
    sys.stdout.buffer.write(text[: LONGEST_TEXT + 100].encode(errors="replace"))


if __name__ == "__main__":
    main()
