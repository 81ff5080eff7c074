import csv
import json
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from mullover import InputError, Question, Solver
from mullover.report import write_report
from mullover.study.run import run
from mullover.study.sweep import sweep
from tests.remote.stand_in import reciting, stand_in

MARKUP = "=1+1 </script><img src=x onerror=document.title='ran'>"


def sheet(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def folder(solver, lab_model, trained, questions, tmp_path_factory):
    folder, asked = tmp_path_factory.mktemp("sweep"), questions[:40]
    strategies = ["majority", "best-of-n", "best-of-n:steps=min", ("beam", [4]), "auto"]
    sweep(solver, asked, folder, strategies=strategies, budgets=[1, 4, 8], difficulty_samples=8)
    with Solver(lab_model, verifier=trained("orm"), precision="float64") as other:
        sweep(other, asked, folder / "orm", strategies=["best-of-n"], budgets=[1, 4], difficulty_samples=1)
    run(solver, asked[::-1], folder / "large", budget=1, strategy="greedy")
    return folder


def test_a_sweep_and_a_greedy_run_fill_the_page_with_their_own_numbers(folder, mullover, page, solver, questions):
    code, out, _ = mullover("flops", "--small", "1M", "--large", "2M", "--sweep", folder, "--run", folder / "large")
    assert code == 0 and "was not measured" in out
    greedy = solver.solve_all(questions[:40], strategy="greedy")
    right = [result.answer == question.gold for question, result in zip(questions, greedy, strict=False)]
    assert json.loads((folder / "larger.json").read_text())["right"] == right

    report = folder / "report"
    assert mullover("report", folder)[1].strip() == str(report / "index.html")
    figures = {path.stem for path in report.glob("*.svg")}
    assert figures >= {
        "budget",
        "flops-by-bin",
        "optimal-search",
        "steps",
        "verifiers",
        "matched-bars",
        "calibration",
        "tokens",
    }
    drawn = {(row["series"], float(row["Accuracy"]), float(row["low"])) for row in sheet(report / "flops.csv")}
    cells = [cell for cell in json.loads((folder / "sweep.json").read_text())["cells"] if "min" not in cell["strategy"]]
    assert drawn == {(c["strategy"], *(round(c["accuracy"][end], 6) for end in ("mean", "low"))) for c in cells}

    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto((report / "index.html").as_uri())
    expect(page.locator("figure svg")).to_have_count(len(figures))
    expect(page.locator(".lead")).to_contain_text("Use ")
    page.select_option("#strategy", "beam:width=4")
    page.fill("#filter", questions[7].text)
    expect(page.locator("#question")).to_have_text(questions[7].text)
    expect(page.locator("#candidates details")).to_have_count(4)
    assert "\n".join(page.locator(".step.chosen").evaluate_all("all => all.map(s => s.firstChild.data)")) == (
        solver.solve(questions[7], budget=4, strategy="beam").solution
    )
    assert len(fetched) == 1


def test_results_without_any_text_draw_the_same_figures(folder, questions, tmp_path):
    bare = tmp_path / "bare"
    shutil.copytree(folder, bare, ignore=shutil.ignore_patterns("solutions", "report", "large", "larger.json"))
    assert not any(questions[0].text[:12].encode() in path.read_bytes() for path in bare.rglob("*.json"))
    whole, without = write_report(folder, tmp_path / "whole").parent, write_report(bare).parent
    assert not (without / "questions.csv").exists()
    assert all(path.read_bytes() == (whole / path.name).read_bytes() for path in without.glob("*.svg"))


def test_markup_and_formulas_stay_text(page, tmp_path):
    class Named:
        async def __call__(self, context, budget):
            return await context.select([await context.sample(0)])

        def __str__(self):
            return f"{MARKUP} $x^$"

    asked = [Question(f"@{number}", f"{MARKUP} {number}", "=cmd") for number in range(6)]
    with stand_in(reciting(f"{MARKUP}\nThe answer is <b>4</b>.")) as server:
        with Solver(base_url=server.url, task="text") as solver:
            run(solver, asked, tmp_path, budget=1, strategy=Named())
    page.goto(write_report(tmp_path).as_uri())
    for part in ("#question", "#tree", "#candidates", "#advice", "#figure-tokens"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    assert page.locator("img, b").count() == 0 and page.title() != "ran"
    cells = [cell for path in (tmp_path / "report").glob("*.csv") for row in sheet(path) for cell in row.values()]
    assert f"'{MARKUP} 0" in cells and not any(cell.startswith(("=", "@")) for cell in cells)


def test_a_run_with_no_golds_has_a_report_and_no_other_folder_is_written_over(solver, questions, tmp_path):
    run(solver, [replace(question, gold=None) for question in questions[:3]], tmp_path, budget=2)
    assert "no gold answers" in write_report(tmp_path).read_text()
    assert write_report(tmp_path).exists()
    with pytest.raises(InputError, match="not a report's"):
        write_report(tmp_path, tmp_path)
    with pytest.raises(InputError, match="holds neither"):
        write_report(tmp_path / "report")
