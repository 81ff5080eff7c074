"""The studies' committed numbers, and the page that quotes them."""

from mullover.report.chart import draw
from studies.redraw import FIGURE, HEADLINE, RESULTS, headline, studies, tables


def test_the_docs_quote_what_the_numbers_give():
    named = studies()
    for table in tables(named):
        assert table in FIGURE.with_name("paper.md").read_text("utf-8")
    assert "SmolLM2-1.7B" in draw(headline(named[HEADLINE]))


def test_they_are_small_and_hold_no_solutions():
    files = [path for path in RESULTS.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".json"} and sum(path.stat().st_size for path in files) < 10e6
    assert not any(found.solutions for found in studies().values())
