"""The command: parse, call, print. Each imports what it calls when it runs, so that `--help` is quick."""

import gc
import os
import signal
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Annotated, NoReturn

import typer

import mullover
from mullover.cli import conclude, reproduce, run, serve, solve, study, train, tune
from mullover.cli.options import Command
from mullover.cli.terminal import as_text
from mullover.core.errors import InputError, ServerError

INTERRUPTED = 128 + signal.SIGINT  # what typer makes of Ctrl-C


def _group(about: str, *commands: Callable[..., None]) -> typer.Typer:
    group = typer.Typer(
        help=about, pretty_exceptions_enable=False, rich_markup_mode=None, context_settings={"max_content_width": 120}
    )
    for command in commands:
        group.command(cls=Command, short_help=command.__doc__)(command)
    return group


app = _group(
    "More right answers from a language model per unit of compute.",
    *(solve.solve, run.run, study.fit, serve.serve),
    *(study.sweep, reproduce.reproduce, study.replay, conclude.flops, conclude.report),
)
app.add_typer(_group("Train something for a model.", train.verifier, tune.reviser, tune.distill), name="train")


def _show_version(asked: bool) -> None:
    if asked:
        print("mullover", mullover.__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(50_000)  # by default, collecting takes a tenth of the time of imports and of a small model's work
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    warnings.formatwarning = lambda message, *_, **__: f"mullover: {message}\n"
    command = partial(app, sys.argv[1:] or ["--help"], prog_name="mullover", standalone_mode=False)
    try:
        if "LOCAL_RANK" in os.environ and sys.argv[1:2] == ["train"]:  # one of the processes of `accelerate launch`
            from mullover.training.team import lead

            status = lead(command)
        else:
            signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # unwinding stops Ray's workers
            status = command()
    except (InputError, typer.TyperException) as error:
        _stop(error.format_message() if hasattr(error, "format_message") else str(error), 2)
    except (ServerError, OSError) as error:
        _stop(str(error), 1)
    if status == INTERRUPTED:
        _stop("interrupted; where there is a folder, the same command resumes", INTERRUPTED)
    sys.exit(status)


def _stop(message: str, status: int) -> NoReturn:
    print("mullover:", as_text(" ".join(message.split())), file=sys.stderr)
    sys.exit(status)
