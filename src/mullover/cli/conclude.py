"""`flops` and `report`: conclusions from a folder, with no model."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from mullover.cli import options
from mullover.cli.tables import GAIN
from mullover.cli.terminal import as_text, new_table, say, working
from mullover.core.errors import InputError

if TYPE_CHECKING:
    from mullover.study.matching import Match

SUFFIXES = {"k": 1e3, "m": 1e6, "b": 1e9, "t": 1e12}
MARKS = "* The budget that this allows was not measured, so the gain is that of the largest that was."


def flops(
    *,
    small: Annotated[str, Option(help="The small model's parameters, such as 360M.")],
    large: Annotated[str, Option(help="The larger model's, such as 1.7B.")],
    ratio: Annotated[
        list[float] | None, Option(help="R: inference tokens over pretraining tokens. By default 0.16, 0.79 and 22.")
    ] = None,
    small_tokens: Annotated[str | None, Option(help="The small model's pretraining tokens, such as 4T.")] = None,
    large_tokens: Annotated[str | None, Option(help="The larger model's, where they differ.")] = None,
    scale_data: Annotated[bool, Option("--scale-data", help="Pretraining tokens grow as the parameters do.")] = False,
    sweep: Annotated[Path | None, Option(help="A sweep of the small model.")] = None,
    run: Annotated[Path | None, Option(help="A greedy run of the larger model on the same questions.")] = None,
    as_json: options.Json = False,
) -> None:
    """A larger model, or more thinking for the same FLOPs? Gives the exchange rate, and from results the winner."""
    from mullover.study.findings import Findings
    from mullover.study.matching import RATIOS, Exchange, Larger, compare

    size, ratios = _amount(large, "--large") / _amount(small, "--small"), ratio or RATIOS
    if size <= 1 or not all(0 < value < math.inf for value in ratios):
        raise InputError("--large must be more than --small, and each --ratio more than 0")
    if bool(small_tokens) != bool(large_tokens) or (small_tokens and scale_data) or bool(sweep) != bool(run):
        raise InputError("give --sweep with --run, and either --small-tokens with --large-tokens or --scale-data")
    data = (
        size
        if scale_data
        else _amount(large_tokens or "1", "--large-tokens") / _amount(small_tokens or "1", "--small-tokens")
    )
    if size * data <= 1:
        raise InputError("the larger model is no dearer to pretrain, so the small one saves nothing to think with")
    exchange, matches = Exchange.of({"size": size, "data": data}), []
    if sweep and run:
        if (findings := Findings.load(sweep)).difficulty is None:
            raise InputError(f"{sweep} holds a run; --sweep takes a folder that `mullover sweep` wrote")
        matches = compare(findings, larger := Larger.from_run(run, findings, exchange), ratios)
        larger.keep_beside(findings)  # for `report`
    factors = [{"ratio": value, "budget_factor": exchange.budget_factor(value)} for value in ratios]
    if as_json:
        found = {**exchange.model_dump(), "budget_factor": factors[0]["budget_factor"], "factors": factors}
        print(json.dumps(found | ({"comparison": list(map(_plain, matches))} if matches else {})))
        return
    say(f"The larger model has {exchange}.")
    for row in factors:
        say("At R = {ratio:g}, the small model may spend {budget_factor:,.2f}x as much on an answer.".format(**row))
    _show(matches, len(ratios))


def report(
    folder: Annotated[Path, Argument(help="What `sweep` or `run` wrote.")],
    out: Annotated[Path | None, Option(help="The folder to write. By default, report/ in that one.")] = None,
) -> None:
    """Write one HTML page of figures, with each also as SVG and CSV."""
    with working("Drawing"):
        from mullover.report import write_report

        page = write_report(folder, out)
    say(as_text(str(page)))


def _amount(text: str, option: str) -> float:
    digits = text.strip().lower().replace(",", "").replace("_", "")
    try:
        amount = float(digits[:-1]) * SUFFIXES[digits[-1]] if digits[-1:] in SUFFIXES else float(digits)
    except ValueError:
        amount = math.nan
    if not 0 < amount < 1e30:
        raise InputError(f"{option} takes a number such as 360M, 1.7B or 2e12, not {text!r}")
    return amount


def _plain(match: "Match") -> dict[str, Any]:
    found = {"larger": match.larger._asdict(), "gain": match.gain and match.gain._asdict(), "verdict": match.verdict}
    return match._asdict() | found | {"break_even": "any" if match.break_even == math.inf else match.break_even}


def _show(matches: list["Match"], ratios: int) -> None:
    rows = [matches[start : start + ratios] for start in range(0, len(matches), ratios)]
    for accounting in dict.fromkeys(match.accounting for match in matches):
        table = new_table("Questions", "Larger", "R", "Small model's gain", "Better buy", "Break-even R")
        for first, *others in (row for row in rows if row[0].accounting == accounting):
            even = {None: "not reached", math.inf: "any"}.get(first.break_even) or f"{first.break_even:.3g}"
            for match in (first, *others):
                none = "" if match.past_measured else "unaffordable"
                gain = GAIN.format(**match.gain._asdict()) + "*" * match.is_capped if match.gain else none
                name, accuracy, shown = (
                    (first.questions, f"{first.larger.mean:.1%}", even) if match is first else [""] * 3
                )
                table.add_row(name, accuracy, f"{match.ratio:g}", gain, match.verdict, shown)
        say(f"\n{accounting.capitalize()}", style="bold")
        say(table)
    if any(match.is_capped for match in matches):
        say(MARKS)
