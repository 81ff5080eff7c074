import re
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"
PRINTS = {
    "strategy.py": r"45, after \d generations",
    "task.py": r"(\d for \d\d:\d\d\n?)+",
    "programs.py": r".+ passes [1-9]\d+% of the cases",
}


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_it_runs(name, lab_model, monkeypatch, capsys):
    model = lab_model if name == "strategy.py" else "HuggingFaceTB/SmolLM2-135M-Instruct"
    monkeypatch.setattr(sys, "argv", [name, model])
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    assert re.fullmatch(PRINTS[name], capsys.readouterr().out.strip())


def test_a_subclass_states_a_task_and_keeps_it_when_changed():
    task = runpy.run_path(str(EXAMPLES / "task.py"))["TimeOfDay"](instruction="Other.")
    assert (task.instruction, len(task.examples), task.extract("From 3:15 to 5:15 PM.")) == ("Other.", 1, "17:15")
    assert task.is_right("5:15 pm", "17:15") and not task.is_right("5:15", "17:15")
