"""Every study's report, the README's figure and the tables of docs/paper.md, from `studies/results/`.

    python -m studies.redraw [--out runs/reports]

It needs no model. The tables are printed, and a test keeps the page's copies equal to them.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from laboratory.problems import make_split
from mullover.report import write_report
from mullover.report.chart import Chart, Point, draw
from mullover.report.figures import FLOPS, curve_points
from mullover.stats.curves import saving
from mullover.stats.intervals import over_questions
from mullover.study.claims import Claim, claims
from mullover.study.findings import Findings, curves
from mullover.study.matching import Larger, compare
from mullover.study.sweep import SUMMARY
from studies.laboratory import VALUE_HEAD, side_claims

RESULTS = Path(__file__).with_name("results")
HEADLINE, SYNTHETIC = "360M", "laboratory"
FIGURE = Path(__file__).parents[1] / "docs" / "accuracy.svg"
SHOWN = ("majority", "best-of-n", "beam:width=4", "auto")
BUDGETS = (1, 4, 16, 32, 64, 256)
Rows = Iterator[Sequence[str]]


def studies() -> dict[str, Findings]:
    return {path.parent.name: Findings.load(path.parent) for path in sorted(RESULTS.glob(f"*/{SUMMARY}"))}


def tables(named: dict[str, Findings]) -> list[str]:
    return list(map(_markdown, [_verdicts(named), _savings(named), *map(_budgets, named.values())]))


def _verdicts(named: dict[str, Findings]) -> Rows:
    """A claim that no study measured is left out."""
    rows: dict[tuple[str, str], dict[str, Claim]] = {}
    for name, found in named.items():
        side = side_claims(found, make_split("test", len(found.fingerprints))) if name == SYNTHETIC else []
        for claim in [*claims(found, compare(found, Larger.beside(found))), *side]:
            rows.setdefault((claim.text, claim.test), {}).update({name: claim} if claim.estimate else {})
    yield ["the paper's claim", "it holds if", *named]
    for wording, tested in rows.items():
        if tested:
            yield [*wording, *(f"**{c.verdict}**: {c.figure}" if c else "" for c in map(tested.get, named))]


def _savings(named: dict[str, Findings]) -> Rows:
    def times(baseline: str, theirs: Findings, ours: Findings) -> str:
        found = saving(curves(theirs.cells)[baseline], curves(ours.cells)["auto"])
        return "{:.1f}x ({:.1f} to {:.1f})".format(*found) if found else "it gains nothing"

    yield ["`auto`'s saving in FLOPs", "on majority", "on best-of-N"]
    for name, found in named.items():
        heads = [(f"{name}, with a value head", other) for other in found.others if other.folder.name == VALUE_HEAD]
        for label, ours in [(name, found), *heads]:
            yield [label, times("majority", found, ours), times("best-of-n", found, ours)]


def _budgets(found: Findings) -> Rows:
    def figures(right: Sequence[bool], flops: Sequence[float]) -> str:
        cost = np.format_float_positional(np.mean(flops) / 1e9, 3, fractional=False, trim="-")
        return "{:.1f}% ({:.1f} to {:.1f}), ".format(*(100 * share for share in over_questions(right))) + cost

    cells, larger = {(cell.strategy, cell.budget): cell for cell in found.cells}, Larger.beside(found)
    yield ["budget", *(f"`{strategy}`" for strategy in SHOWN), "the larger model, greedy"]
    for budget in BUDGETS:
        if any(row := [cells.get((strategy, budget)) for strategy in SHOWN]):
            theirs = figures(larger.right, larger.flops) if budget == 1 else ""
            yield [str(budget), *(figures(cell.right, cell.flops) if cell else "" for cell in row), theirs]


def _markdown(rows: Rows) -> str:
    head, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *body])


def headline(found: Findings) -> Chart:
    named, larger = curves(found.cells), Larger.beside(found)
    points = curve_points({name: named[name] for name in ("majority", "best-of-n", "auto")}, FLOPS)
    star = Point("SmolLM2-1.7B, greedy", float(np.mean(larger.flops)), over_questions(larger.right), star=True)
    return Chart("accuracy", "", "", [*points, star], FLOPS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs/reports"))
    out, named = parser.parse_args().out, studies()
    for name, found in named.items():
        print(write_report(found.folder, out / name))
    FIGURE.write_text(draw(headline(named[HEADLINE])))
    print(FIGURE, *tables(named), sep="\n\n")


if __name__ == "__main__":
    main()
