"""Results go to stdout and progress to stderr."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from time import monotonic
from typing import Any

from mullover.core.cost import Cost, describe_flops

LOG_SECONDS = 30  # between progress lines, where there is no terminal to redraw

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@cache
def _console(*, stderr: bool) -> Any:
    from rich.console import Console  # `--help` does without

    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=stderr)


def say(*things: Any, stderr: bool = False, **how: Any) -> None:
    _console(stderr=stderr).print(*things, **how)


def as_text(text: str) -> str:
    """Spell out control characters, so that no model or file can steer the terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def new_table(*headings: str) -> Any:
    from rich.table import Table

    return Table(*headings, box=None, pad_edge=False)


def describe_cost(cost: Cost) -> str:
    parts = [f"{cost.generations:,g} generation{'' if cost.generations == 1 else 's'}"]
    parts.append(f"{cost.proposer_tokens:,} proposer tokens")
    if cost.verifier_tokens:
        parts.append(f"{cost.verifier_tokens:,} verifier tokens")
    return ", ".join([*parts, describe_flops(cost.flops), f"{cost.seconds:,.1f} s"])


@contextmanager
def working(message: str) -> Iterator[None]:
    from rich.text import Text

    with _console(stderr=True).status(Text(as_text(message))):
        yield


@contextmanager
def progress() -> Iterator[Callable[..., None]]:
    """Yields `show(stage, done, total, note)`."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    stages: dict[str, tuple] = {}
    stderr, logged = _console(stderr=True), monotonic()

    def show(stage: str, done: int, total: int, note: str = "") -> None:
        nonlocal logged
        now = monotonic()
        if stage not in stages:
            stages[stage] = bars.add_task(stage, total=total, note=""), done, now
        bar, resumed_at, started = stages[stage]
        if resumed_at < done < total:
            left = timedelta(seconds=round((now - started) * (total - done) / (done - resumed_at)))
            note = ", ".join(filter(None, [note, f"{left} left"]))
        bars.update(bar, completed=done, note=note)
        if not stderr.is_terminal and (done == total or now - logged >= LOG_SECONDS):
            stderr.print(f"{stage} {done}/{total} {note}".rstrip())
            logged = now

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[note]}"),
    )
    with Progress(*columns, console=stderr, disable=not stderr.is_terminal, refresh_per_second=2) as bars:
        yield show
