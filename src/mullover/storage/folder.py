"""An output folder that belongs to one job: one set of settings, and one process at a time."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple
from pathlib import Path
from typing import Any

from mullover.core.errors import InputError
from mullover.core.hashing import digest

SETTINGS = "settings.json"
SAMPLES = "samples.sqlite"
LOCK = ".lock"
VERSION = 1


def default_folder(source: str, *settings: object) -> Path:
    """The same command finds its folder again, and another command gets another."""
    return Path("runs", f"{Path(source).stem}-{digest(source, *settings)[:8]}")


def contents(*files: Iterable[Any]) -> str:
    """Names the questions, or other dataclasses, that a job was given."""
    return digest(*([astuple(item) for item in file] for file in files))


@contextmanager
def claim(folder: Path, products: tuple[str, ...]) -> Iterator[None]:
    """Lock `folder`. It is refused if files named `products` are there that no job of ours wrote."""
    from filelock import FileLock, Timeout  # slow to import

    if not (folder / SETTINGS).exists() and (found := [name for name in products if (folder / name).exists()]):
        raise InputError(f"{folder} already holds {found[0]}, and no record of its settings; choose another --out")
    lock = FileLock(folder / LOCK, blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"another mullover is writing to {folder}") from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def pin_settings(folder: Path, job: str, settings: Mapping[str, Any], *, started: bool) -> None:
    """Record the settings. Once the job has `started` to write results, other ones are refused."""
    path = folder / SETTINGS
    kind = {"version": VERSION, "job": job}
    wanted = json.loads(json.dumps({**kind, **settings}))
    try:
        found = dict(json.loads(path.read_bytes())) if path.exists() else wanted
    except (ValueError, TypeError):
        raise InputError(f"{path} is not a record of mullover's settings; choose another --out") from None
    for name in wanted | found if started else kind:
        if found.get(name) != wanted.get(name):
            raise InputError(
                f"{folder} was started with {name} {found.get(name)!r}, not {wanted.get(name)!r}; keep its settings, "
                f"or choose another --out (--store {folder / SAMPLES} reuses its samples)"
            )
    write_whole(path, json.dumps(wanted, indent=2).encode())


@contextmanager
def drafted(folder: Path) -> Iterator[Path]:
    """A folder to fill, which takes the name `folder` only once it is whole."""
    draft = folder.with_name(f".{folder.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    yield draft
    draft.replace(folder)


def write_whole(path: Path, content: bytes) -> None:
    """A kill or a full disk leaves the old file or the new one, never a part."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise OSError(f"cannot write {path}: {error.strerror}") from error
