import csv
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path


def write_sheet(path: Path, rows: Iterable[Mapping[str, object]]) -> None:
    """A CSV file that a spreadsheet opens as it is: it is marked as UTF-8, and no text in it is a formula."""
    first = next(rest := iter(rows))
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_inert, first))
        writer.writerows(map(_inert, row.values()) for row in chain([first], rest))


def _inert(value: object) -> object:
    if isinstance(value, float):
        return float(f"{value:.6g}")
    is_live = isinstance(value, str) and value.lstrip().startswith(tuple("=+-@＝＋－＠"))
    return f"'{value}" if is_live else value
