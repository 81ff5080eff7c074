"""What several commands print alike."""

from collections.abc import Iterable
from typing import Any

from mullover.cli.terminal import new_table, say
from mullover.core.cost import describe_flops

GAIN = "{mean:+.1%} ({low:+.1%} to {high:+.1%})"


def show_cells(rows: Iterable[dict[str, Any]]) -> None:
    table = new_table("Strategy", "Budget", "Accuracy (95% interval)", "Generations", "Compute")
    for row in rows:
        accuracy = "{mean:.1%} ({low:.1%} to {high:.1%})".format(**row["accuracy"])
        table.add_row(
            row["strategy"], str(row["budget"]), accuracy, f"{row['generations']:.1f}", describe_flops(row["flops"])
        )
    say(table)


def show_revisions(revisions: dict[str, Any]) -> None:
    rates = revisions["pass_at_1"]
    shown = [n for n in range(1, len(rates) + 1) if n <= 8 or n & (n - 1) == 0 or n == len(rates)]
    say("Pass@1 by attempt  " + ", ".join(f"{n}: {rates[n - 1]:.1%}" for n in shown))
    changes = {"right answers to wrong": revisions["right_to_wrong"], "wrong to right": revisions["wrong_to_right"]}
    say("A revision turns   " + ", ".join(f"{v:.1%} of {name}" for name, v in changes.items() if v is not None))
