class InputError(ValueError):
    """Something the user can put right. The message is one line that names the cause."""


class TooLong(InputError):
    """A prompt does not fit in the model's context."""


class ServerError(RuntimeError):
    """A server or a worker kept failing. The message is one line, and the same call may succeed later."""

    is_busy = False  # it asked for fewer requests


def install(extra: str) -> str:
    """With mullover installed already, pip fetches only the extra's own packages."""
    return f"run pip install 'mullover[{extra}]'"
