"""Every study's report, the README's figure and the table of the paper's claims, from `studies/results/`.

    python -m studies.redraw [--out runs/reports]

It needs no model. The table is printed, and docs/paper.md holds a copy that a test keeps equal.
"""

import argparse
from pathlib import Path

import numpy as np

from mullover.report import write_report
from mullover.report.chart import Chart, Point, draw
from mullover.report.figures import FLOPS, curve_points
from mullover.stats.intervals import over_questions
from mullover.study.claims import claims
from mullover.study.findings import Findings, curves
from mullover.study.matching import Larger, compare
from mullover.study.sweep import SUMMARY

RESULTS = Path(__file__).with_name("results")
HEADLINE, FIGURE = "360M", Path(__file__).parents[1] / "docs" / "accuracy.svg"


def studies() -> dict[str, Findings]:
    return {path.parent.name: Findings.load(path.parent) for path in sorted(RESULTS.glob(f"*/{SUMMARY}"))}


def claims_table(named: dict[str, Findings]) -> str:
    """A claim that no study measured is left out."""
    columns = [claims(found, compare(found, Larger.beside(found))) for found in named.values()]
    rows = [["the paper's claim", "it holds if", *named], ["---"] * (2 + len(named))]
    for same in zip(*columns, strict=True):
        if any(claim.estimate for claim in same):
            found = [f"**{claim.verdict}**: {claim.figure}" if claim.estimate else claim.verdict for claim in same]
            rows.append([same[0].text, same[0].test, *found])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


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
    print(FIGURE, claims_table(named), sep="\n\n")


if __name__ == "__main__":
    main()
