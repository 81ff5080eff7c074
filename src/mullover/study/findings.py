"""What a sweep or a run left in its folder, read back with no model."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from mullover.core.errors import InputError
from mullover.settings import Versioned
from mullover.stats.curves import Curve
from mullover.storage.folder import SETTINGS
from mullover.strategies import parse_strategy
from mullover.study.cells import Cell, curve_of, row_of
from mullover.study.optimal import Binning, Difficulty, binned, optimal_curve
from mullover.study.records import ANSWERS, fingerprint, read_records
from mullover.study.sweep import CELLS, SOLUTIONS, SUMMARY, Sweep

REVISING = ("revise", "revise-beam", "critique")


class _RunSettings(Versioned, extra="ignore"):
    budget: int = 1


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
        cells = [Cell.read(folder / CELLS / f"{name}.json") for name in names]
        difficulty = Difficulty.read(folder / CELLS / f"{Path(sweep.difficulty_file).name}.json")
        kept = sorted(zip(cells, names, strict=True), key=lambda pair: pair[0].budget)
        solutions = {c.strategy: path for c, name in kept if (path := folder / SOLUTIONS / f"{name}.jsonl").exists()}
        found = cls(folder, sweep.model, cells, sweep.fingerprints, solutions, verifier=sweep.verifier)
        found.difficulty, found.first_fold = difficulty, sweep.first_fold
        return found

    @classmethod
    def _of_run(cls, folder: Path) -> Self:
        path = folder / ANSWERS
        rows = [(fingerprint(record["question"]), "correct" in record, row_of(record)) for record in read_records(path)]
        if not rows:
            raise InputError(f"{path} holds no answer yet")
        graded = any(has_gold for _, has_gold, _ in rows)
        kept = [(name, row) for name, has_gold, row in rows if has_gold or not graded]
        cell = Cell.of_rows([row for _, row in kept], _RunSettings.read(folder / SETTINGS).budget)
        return cls(folder, None, [cell], [name for name, _ in kept], {cell.strategy: path}, graded)

    @cached_property
    def bins(self) -> dict[str, np.ndarray]:
        """Which questions are in each of the oracle's bins, easiest first."""
        if self.difficulty is None:
            return {}
        numbers = binned(self.difficulty.oracle)
        return {f"bin {number}": numbers == number for number in np.unique(numbers)}

    @property
    def bands(self) -> dict[str, np.ndarray]:
        """As the paper speaks of five bins: two easy, two medium and one hard."""
        bins = list(self.bins.values())
        half = len(bins) // 2
        parts = {"easy": bins[:half], "medium": bins[half:-1], "hard": bins[-1:]} if len(bins) > 1 else {}
        return {name: np.any(part, 0) for name, part in parts.items() if part}

    @property
    def searches(self) -> list[Cell]:
        """What compute-optimal search chooses among: the base model's strategies, under the last step's score."""
        return [c for c in self.cells if c.method not in (*REVISING, "auto") and "steps=" not in c.strategy]

    @property
    def ratios(self) -> list[Cell]:
        """What compute-optimal revision chooses among."""
        return [cell for cell in self.cells if cell.method == "revise" and "," not in cell.strategy]

    def optimal(self, cells: Iterable[Cell], kind: Binning, *, charged: bool = False) -> Curve | None:
        """The paper's policy over these cells."""
        if self.difficulty is None or (bins := self.difficulty.bins(kind)) is None:
            return None
        curve = optimal_curve(cells, bins, self.first_fold)
        return self.difficulty.charged(curve, kind) if curve and charged else curve

    def right(self, strategy: str) -> dict[int, np.ndarray]:
        """For each budget that it ran at, from the smallest: 1 where a question's answer is right."""
        name = str(parse_strategy(strategy))
        return {cell.budget: np.array(cell.right, float) for cell in self.cells if cell.strategy == name}

    @cached_property
    def others(self) -> list[Self]:
        """Sweeps of the same model and questions, in the folders just below."""
        below = [self.load(path.parent) for path in sorted(self.folder.glob(f"*/{SUMMARY}"))]
        return [other for other in below if (other.fingerprints, other.model) == (self.fingerprints, self.model)]


def curves(cells: Iterable[Cell]) -> dict[str, Curve]:
    """For each strategy, over its budgets."""
    named: dict[str, list[Cell]] = {}
    for cell in cells:
        named.setdefault(cell.strategy, []).append(cell)
    return {name: curve_of(own) for name, own in named.items()}
