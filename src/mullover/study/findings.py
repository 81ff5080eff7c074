"""What a sweep or a run left in its folder, read back with no model."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from mullover.allocation.difficulty import bin_edges, place
from mullover.core.errors import InputError
from mullover.settings import read_json
from mullover.study.cells import Cell
from mullover.study.curves import Curve
from mullover.study.folder import SETTINGS
from mullover.study.records import ANSWERS, fingerprint, read_records
from mullover.study.sweep import CELLS, SOLUTIONS, SUMMARY, Difficulty, Sweep, paper_policies


@dataclass
class Findings:
    folder: Path
    model: str | None
    cells: list[Cell]
    fingerprints: list[str]
    solutions: dict[str, Path] = field(default_factory=dict)  # a file of records for each strategy
    graded: bool = True
    verifier: str | None = None
    difficulty: Difficulty | None = None
    first_fold: list[bool] = field(default_factory=list)

    @classmethod
    def load(cls, folder: Path) -> Self:
        if (folder / SUMMARY).exists():
            return cls._of_sweep(folder, Sweep.read(folder / SUMMARY))
        if (folder / ANSWERS).exists():
            return cls._of_run(folder)
        stopped = "; if a sweep was stopped, run its command again" * (folder / CELLS).exists()
        raise InputError(f"{folder} holds neither {SUMMARY} nor {ANSWERS}{stopped}")

    @classmethod
    def _of_sweep(cls, folder: Path, sweep: Sweep) -> Self:
        names = [Path(str(summary.get("file"))).name for summary in sweep.cells]
        cells = [Cell.of(read_json(path := folder / CELLS / f"{name}.json"), str(path)) for name in names]
        difficulty = Difficulty.of(read_json(folder / CELLS / f"{Path(sweep.difficulty_file).name}.json"))
        kept = sorted(zip(cells, names, strict=True), key=lambda pair: pair[0].budget)
        solutions = {c.strategy: path for c, name in kept if (path := folder / SOLUTIONS / f"{name}.jsonl").exists()}
        found = cls(folder, sweep.model, cells, sweep.fingerprints, solutions, verifier=sweep.verifier)
        found.difficulty, found.first_fold = difficulty, sweep.first_fold
        return found

    @classmethod
    def _of_run(cls, folder: Path) -> Self:
        path = folder / ANSWERS
        asked = [(fingerprint(record["question"]), "correct" in record) for record in read_records(path)]
        if not asked:
            raise InputError(f"{path} holds no answer yet")
        graded = any(has_gold for _, has_gold in asked)
        records = (record for record in read_records(path) if "correct" in record or not graded)
        cell = Cell.of_records(records, read_json(folder / SETTINGS).get("budget", 1))
        fingerprints = [name for name, has_gold in asked if has_gold or not graded]
        return cls(folder, None, [cell], fingerprints, {cell.strategy: path}, graded)

    @cached_property
    def bins(self) -> dict[str, np.ndarray]:
        """Which questions are in each of the oracle's bins, easiest first."""
        if self.difficulty is None:
            return {}
        numbers = place(ease := np.array(self.difficulty.oracle), bin_edges(ease))
        return {f"bin {number}": numbers == number for number in np.unique(numbers)}

    @property
    def bands(self) -> dict[str, np.ndarray]:
        """As the paper speaks of five bins: two easy, two medium and one hard."""
        bins = list(self.bins.values())
        half = len(bins) // 2
        parts = {"easy": bins[:half], "medium": bins[half:-1], "hard": bins[-1:]} if len(bins) > 1 else {}
        return {name: np.any(part, 0) for name, part in parts.items() if part}

    def optimal(self, cells: Iterable[Cell], kind: str, *, charged: bool = False) -> Curve | None:
        """The paper's policy over these cells, with `oracle` or `predicted` bins."""
        policy = self.difficulty and paper_policies(list(cells), self.difficulty, np.array(self.first_fold)).get(kind)
        if not (policy and self.difficulty):
            return None
        columns = [[found["right"], found["flops"], found["generations"]] for found in policy["by_question"].values()]
        right, flops, generations = np.array(columns, float).transpose(1, 2, 0)
        if charged:
            flops, generations = flops + np.c_[self.difficulty.flops[kind]], generations + self.difficulty.samples
        return Curve(right, flops, generations)


def curves(cells: Iterable[Cell]) -> dict[str, Curve]:
    """For each strategy: accuracy, FLOPs and generations, over its budgets."""
    columns: dict[str, list] = {}
    for cell in cells:
        columns.setdefault(cell.strategy, []).append([cell.right, cell.flops, cell.generations])
    return {name: Curve(*np.array(found, float).transpose(1, 2, 0)) for name, found in columns.items()}
