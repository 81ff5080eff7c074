"""Where samples come from: a model in this process, or a server."""

import os

from mullover.answers.tasks import Task
from mullover.backends.base import Backend
from mullover.settings import Settings


def load_backend(settings: Settings, task: Task, beside: Backend | None = None) -> Backend:
    """An embedded model takes turns with those of the backend that it is loaded `beside`."""
    # Read when torch loads. By default idle threads spin for so long that a busy machine is tens of times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages for large tensors: loading is mostly page faults
    if settings.base_url:
        from mullover.backends.remote.proposer import RemoteProposer

        return RemoteProposer(settings, task)
    from mullover.backends.embedded.proposer import EmbeddedProposer

    return EmbeddedProposer(settings, task, beside.scheduler if beside else None)
