"""Turns a path or a Hugging Face data set name into a lazy stream of rows."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from mullover.core.errors import InputError, install
from mullover.files.json_rows import read_json
from mullover.files.row import Row
from mullover.files.table_rows import read_table

_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")
_HUB_NAME = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}(:[\w.-]+)?")


def read_rows(source: str | Path, *, headings: Collection[str], split: str | None = None) -> Iterator[Row]:
    """The rows that are not empty. A table's header is the row that holds some of `headings`."""
    rows = _read_hub(str(source), split) if _is_hub_name(source) else _read_file(Path(source), headings, split)
    return (row for row in rows if not row.is_empty())


def check_limit(limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise InputError(f"--limit must be at least 1, not {limit}")


def _is_hub_name(source: str | Path) -> bool:
    """`owner/name`, unless it looks like a mistyped path, which should fail without waiting for the network."""
    path = Path(source)
    return bool(_HUB_NAME.fullmatch(str(source))) and not (path.suffix[1:].isalpha() or path.parent.exists())


def _read_file(path: Path, headings: Collection[str], split: str | None) -> Iterator[Row]:
    suffix = path.suffix.lower()
    try:
        if not path.exists():
            hint = "" if suffix else " (a Hugging Face data set is named owner/name)"
            raise InputError(f"{path}: no such file{hint}")
        if path.is_dir():
            raise InputError(f"{path} is a folder; name a file in it")
        if suffix not in _SUFFIXES:
            raise InputError(f"{path}: unknown kind of file; save it as one of {', '.join(_SUFFIXES)}")
        if split is not None:
            raise InputError(f"--split is for Hugging Face data sets, and {path} is a file")
        if suffix == ".parquet":
            yield from _read_parquet(path)
            return
        with path.open(encoding="utf-8-sig") as file:
            yield from read_table(file, path, headings) if suffix in (".csv", ".tsv") else read_json(file, path)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it again as UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or _one_line(error)}") from error


def _read_parquet(path: Path) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            records = (record for batch in file.iter_batches(batch_size=1024) for record in batch.to_pylist())
            for number, record in enumerate(records, 1):
                yield Row(f"{path}, row {number}", record)
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is not a readable Parquet file: {_one_line(error)}") from error


def _read_hub(source: str, split: str | None) -> Iterator[Row]:
    try:
        import datasets  # from version 4 on, it never runs a data set's own code
    except ImportError:
        raise InputError(f"{source}: no such file; to read Hugging Face data sets, {install('datasets')}") from None

    name, _, config = source.partition(":")
    try:
        splits = datasets.load_dataset(name, config or None)
    except Exception as error:  # the hub, its HTTP client and each format raise their own kinds
        hint = f" (choose one as {name}:CONFIG)" if "config" in str(error).lower() else ""
        raise InputError(f"{source}: no such file, and not loaded as a data set: {_one_line(error)}{hint}") from error
    # With several splits any default is wrong for someone: it trains on the test set or tests on the training set.
    if split is None and len(splits) == 1:
        (split,) = splits
    if split not in splits:
        raise InputError(f"{source}: choose a split with --split, one of {', '.join(splits)}")
    for number, record in enumerate(splits[split], 1):
        yield Row(f"{source}, {split} row {number}", record)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
