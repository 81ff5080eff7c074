"""One self-contained page about a sweep or a run."""

import re
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from mullover.core.errors import InputError
from mullover.report.advice import advice
from mullover.report.browser import browsable
from mullover.report.chart import draw
from mullover.report.figures import sections
from mullover.report.sheets import write_sheet
from mullover.study.claims import claims
from mullover.study.findings import Findings
from mullover.study.matching import Larger, compare

PACKAGE = Path(__file__).parent.parent
PAGE = "index.html"
MARK = '<meta name="generator" content="mullover">'


def write_report(folder: str | Path, out: str | Path | None = None) -> Path:
    """Sweeps of the same questions in folders just below `folder` are compared with it, verifier by verifier."""
    found, out = Findings.load(Path(folder)), Path(out or Path(folder) / "report")
    larger = Larger.beside(found)
    matches = compare(found, larger) if larger else []
    parts, questions = sections(found, larger, matches), browsable(found)
    tested = [claim for claim in claims(found, matches) if claim.estimate] if found.difficulty else []
    charts = [chart for part in parts for chart in part.charts]
    drawings = {chart.name: draw(chart) for chart in charts}

    templates = Environment(loader=FileSystemLoader(PACKAGE), autoescape=True, undefined=StrictUndefined)
    templates.filters["asset"] = lambda name: re.sub(
        r"(?m)^(import .*|export )", "", (PACKAGE / name).read_text("utf-8")
    )
    shown = {"advice": advice(found, matches, larger), "sections": parts, "questions": questions, "claims": tested}
    inline = {name: svg[svg.index("<svg") :] for name, svg in drawings.items()}
    page = templates.get_template("report/page/index.html").render(found=found, drawings=inline, **shown)
    try:
        if out.exists() and any(out.iterdir()) and not _is_ours(out / PAGE):
            raise InputError(f"{out} holds files that are not a report's; choose another --out")
        out.mkdir(parents=True, exist_ok=True)
        (out / "questions.csv").unlink(missing_ok=True)  # a report drawn without the text must not keep it
        (out / PAGE).write_text(page, "utf-8", "replace")
        for chart in charts:
            (out / f"{chart.name}.svg").write_text(drawings[chart.name], "utf-8")
            write_sheet(out / f"{chart.name}.csv", chart.rows())
        if tested:
            rows = ({"claim": c.text, "verdict": c.verdict, "measured": c.figure, "holds if": c.test} for c in tested)
            write_sheet(out / "claims.csv", rows)
        if questions:
            write_sheet(out / "questions.csv", (row for question in questions for row in question.rows()))
    except OSError as error:
        raise InputError(f"cannot write to {out}: {error.strerror}") from None
    return out / PAGE


def _is_ours(page: Path) -> bool:
    return page.is_file() and MARK.encode() in page.read_bytes()[:1000]
