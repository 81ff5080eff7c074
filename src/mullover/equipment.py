"""What a solver uses beside its model, from whatever was named. Only what is named is imported."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mullover.backends.base import Backend
from mullover.core.errors import InputError
from mullover.core.naming import portable
from mullover.core.ports import Proposer, Reviser, Verifier
from mullover.storage.store import Store, stored_proposer, stored_verifier
from mullover.verifiers.card import CARD, Card, Owner
from mullover.verifiers.function import FunctionVerifier, ScoreFunction

if TYPE_CHECKING:
    from mullover.allocation.policy import Policy
    from mullover.backends.cluster import Cluster

VerifierSource = str | Path | Verifier | ScoreFunction
SHIPPED = Path(__file__).parent / "shipped"  # what `fit` wrote for the default model
VERIFIER, REVISER = "verifier", "reviser"  # the folders beside a policy


@dataclass
class Wiring:
    """Each port that it makes keeps its results in the store, and does its work on the cluster."""

    backend: Backend
    store: Store | None
    cluster: "Cluster | None"
    closers: list[Callable[[], Awaitable[None]]] = field(default_factory=list)

    def proposer(self) -> Proposer:
        return stored_proposer(self._spread(self.backend, methodcaller("at")), self.store)

    def verifier(self, source: VerifierSource, url: str | Sequence[str] | None = None) -> Verifier:
        if not isinstance(source, str | Path):
            return stored_verifier(source if isinstance(source, Verifier) else FunctionVerifier(source), self.store)
        if url and not is_trained(source):
            from mullover.verifiers.served import ServedPrm

            self.closers.append((served := ServedPrm(str(source), url, self.backend.settings)).aclose)
            return stored_verifier(served, self.store)
        return self._local_verifier(source, self.backend)

    def reviser(self, folder: Path) -> Reviser:
        from mullover.reviser import load_reviser

        return self.judged(load_reviser(folder, self.backend), folder)

    def judged(self, reviser: Backend, folder: Path) -> Reviser:
        """A loaded reviser, with the verifier in its folder."""
        from mullover.reviser import JUDGE, WEIGHTS, revising_proposer

        spread = self._spread(reviser, partial(revising_proposer, (folder / WEIGHTS).resolve()))
        return Reviser(stored_proposer(spread, self.store), self._local_verifier(folder / JUDGE, reviser, spread))

    def resolve(
        self, verifier: VerifierSource | None, policy: str | Path | None, reviser: str | Path | None
    ) -> tuple[VerifierSource | None, "Policy | None", str | Path | None]:
        """A policy names its own verifier and reviser. With neither, the default model takes the shipped ones."""
        sampling = self.backend.settings.sampling
        if policy is None:
            if verifier is not None or Card.load(SHIPPED / VERIFIER).owner.mismatch(Owner.behind(self.backend)):
                return verifier, None, reviser
            shipped = _load_policy(SHIPPED)
            return SHIPPED / VERIFIER, shipped if shipped.sampling == sampling else None, reviser
        from mullover.verifiers.loading import mismatch

        if verifier is not None:
            raise InputError("a policy comes with its own verifier, so leave --verifier out")
        if (fitted := _load_policy(folder := Path(policy))).sampling != sampling:
            raise InputError(f"the policy {policy} was fitted for {fitted.sampling}, not {sampling}")
        if fitted.revises and reviser is not None:
            raise InputError(f"the policy {policy} comes with its own reviser, so leave --reviser out")
        if (public := fitted.public_verifier) and (problem := mismatch(public.owner, self.backend)):
            raise InputError(f"cannot use the policy {policy}: {problem}")
        return public.name if public else folder / VERIFIER, fitted, folder / REVISER if fitted.revises else reviser

    def _local_verifier(self, source: str | Path, proposer: Backend, parent: Any = None) -> Verifier:
        from mullover.verifiers.loading import load_verifier

        loaded = load_verifier(source, proposer, self.store)
        return stored_verifier(self._spread(loaded, partial(load_verifier, portable(source)), parent), self.store)

    def _spread(self, port: Any, build: Callable[[Any], Any], parent: Any = None) -> Any:
        return self.cluster.spread(port, build, parent) if self.cluster else port


def is_trained(source: VerifierSource | None) -> bool:
    """Whether it is a folder that mullover wrote."""
    return isinstance(source, str | Path) and (Path(source) / CARD).exists()


def name_of(source: VerifierSource) -> str:
    """For a report: a trained verifier's kind, and otherwise its own name."""
    if not isinstance(source, str | Path):
        return getattr(source, "__name__", type(source).__name__)
    if is_trained(source):
        return {"head": "value head", "prm": "PRM", "orm": "ORM"}[Card.load(Path(source)).kind]
    return Path(source).name


def _load_policy(folder: Path) -> "Policy":
    from mullover.allocation.policy import Policy  # loads SciPy

    return Policy.load(folder)
