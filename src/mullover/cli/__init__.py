"""The command: parse, call, print."""

import os
import sys
import warnings
from functools import partial

import typer

from mullover.cli import conclude, reproduce, run, serve, solve, study, train
from mullover.cli.terminal import as_text
from mullover.core.errors import InputError, ServerError

app = typer.Typer(
    help="More right answers from a language model per unit of compute.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(solve.solve)
app.command()(run.run)
app.command()(study.fit)
app.command()(serve.serve)
app.command()(study.sweep)
app.command()(reproduce.reproduce)
app.command()(study.replay)
app.command()(conclude.flops)
app.command()(conclude.report)
app.add_typer(train.app, name="train")


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    warnings.formatwarning = lambda message, *_, **__: f"mullover: {message}\n"
    command = partial(app, sys.argv[1:] or ["--help"], standalone_mode=False)
    try:
        if "LOCAL_RANK" in os.environ and sys.argv[1:2] == ["train"]:  # one of the processes of `accelerate launch`
            from mullover.training.team import lead

            sys.exit(lead(command))
        sys.exit(command())
    except (InputError, ServerError, typer.TyperException) as error:
        message = error.format_message() if hasattr(error, "format_message") else str(error)
        print("mullover:", as_text(" ".join(message.split())), file=sys.stderr)
        sys.exit(1 if isinstance(error, ServerError) else 2)
