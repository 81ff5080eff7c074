"""More right answers from a language model per unit of compute."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mullover.api import *  # noqa: F403

    __version__: str
else:

    def __getattr__(name: str) -> Any:
        """The public names load at first use, so that `mullover --help` and the grader's process start quickly."""
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name != "__all__" and name not in __dir__():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("mullover.api"), name)

    def __dir__() -> list[str]:
        return import_module("mullover.api").__all__
