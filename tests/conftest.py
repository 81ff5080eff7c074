import shutil
import sys

import pytest
import torch
from hypothesis import settings

from laboratory.pretrain import SMALL, pretrain
from laboratory.problems import make_split
from mullover import Question, Solver
from mullover.cli import main
from mullover.training.verifier import train_verifier

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)  # on tiny models, threads only stall one another


def easy_questions(split, count):
    problems = [problem for problem in make_split(split) if problem.level <= SMALL.top_level]
    return [Question(problem.id, problem.question, str(problem.gold)) for problem in problems[:count]]


@pytest.fixture(scope="session")
def lab_model(tmp_path_factory):
    """A real model that gets easy sums right some of the time."""
    return str(pretrain(tmp_path_factory.mktemp("laboratory"), SMALL))


@pytest.fixture(scope="session")
def training_questions():
    return easy_questions("train", 400)


@pytest.fixture(scope="session")
def questions():
    return easy_questions("development", 100)


@pytest.fixture(scope="session")
def trained(lab_model, training_questions, questions, tmp_path_factory):
    """`trained(kind)` is the folder of a verifier for the laboratory model."""
    root = tmp_path_factory.mktemp("verifiers")

    def train(kind):
        if not (root / kind).exists():
            faster = {} if kind == "head" else {"learning_rate": 1e-3, "epochs": 2, "batch": 32}
            with Solver(lab_model, store=root / "samples.sqlite") as solver:
                train_verifier(
                    solver, training_questions, root / kind, held_out=questions, kind=kind, samples=8, **faster
                )
        return root / kind

    return train


@pytest.fixture(scope="session")
def solver(lab_model, trained):
    """In float64, where batch shape moves no sample."""
    with Solver(lab_model, verifier=trained("head"), precision="float64") as solver:
        yield solver


@pytest.fixture(scope="module")
def page():
    """In Chromium, which can reach nothing but loopback."""
    from playwright.sync_api import expect, sync_playwright  # the other tests run without it

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    quiet += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=quiet) as browser:
        expect.set_options(timeout=30_000)
        yield browser.new_page()


@pytest.fixture
def mullover(monkeypatch, capsys, tmp_path):
    """The command, in an empty folder. It returns its exit code, stdout and stderr."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["mullover", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    return call
