from functools import partial
from pathlib import Path

from mullover.core.hashing import digest

_PLAIN = (str, int, float, bool, type(None))


def recognise(code: object) -> str:
    """Tells apart a user's functions and objects between processes, by their name, code and plain settings."""
    if isinstance(code, partial):
        return f"{recognise(code.func)} {digest(_plain([*code.args, *code.keywords.values()]))[:8]}"
    settings = list(getattr(code, "__dict__", {}).values())
    if body := getattr(code, "__code__", None):
        enclosed = [cell.cell_contents for cell in getattr(code, "__closure__", None) or ()]
        settings = [body.co_code.hex(), *body.co_names, *body.co_consts, *enclosed]
    return f"{getattr(code, '__name__', type(code).__name__)} {digest(_plain(settings))[:8]}"


def portable(name: str | Path) -> str:
    """A hub name as it is, and a folder by a path that holds from any other folder."""
    return str(Path(name).resolve() if Path(name).is_dir() else name)


def _plain(values: list[object]) -> list[object]:
    return [value for value in values if isinstance(value, _PLAIN)]
