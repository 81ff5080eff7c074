"""Keeps a sweep's numbers, with no text, where `studies.redraw` and `mullover report` read them.

python -m studies.publish runs/word-problems/360M studies/results/360M
"""

import argparse
import shutil
from pathlib import Path

from mullover.study.findings import Findings
from mullover.study.matching import LARGER
from mullover.study.sweep import CELLS, SUMMARY, Sweep


def publish(found: Findings, out: Path) -> None:
    sweep = Sweep.read(found.folder / SUMMARY)
    (out / CELLS).mkdir(parents=True)
    for name in [sweep.difficulty_file, *(cell["file"] for cell in sweep.cells)]:
        shutil.copy(found.folder / CELLS / f"{name}.json", out / CELLS)
    if (found.folder / LARGER).exists():
        shutil.copy(found.folder / LARGER, out)
    model = Path(sweep.model).name  # a folder's path means nothing elsewhere
    (out / SUMMARY).write_text(sweep.model_copy(update={"model": model}).model_dump_json())
    for other in found.others:
        publish(other, out / other.folder.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sweep", type=Path)
    parser.add_argument("out", type=Path, help="a new folder")
    arguments = parser.parse_args()
    publish(Findings.load(arguments.sweep), arguments.out)


if __name__ == "__main__":
    main()
