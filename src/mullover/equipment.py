"""What a solver uses beside its model: a verifier, a policy and a reviser, from whatever was named."""

from pathlib import Path
from typing import NamedTuple

from mullover.allocation.policy import REVISER, VERIFIER, Policy
from mullover.backends.embedded.proposer import EmbeddedProposer
from mullover.core.errors import InputError
from mullover.core.ports import Reviser, Verifier
from mullover.reviser import JUDGE, load_reviser
from mullover.study.store import Store, stored_proposer, stored_verifier
from mullover.verifiers.card import Owner
from mullover.verifiers.loading import VerifierSource, belongs, load_verifier

SHIPPED = Path(__file__).parent / "shipped"  # what `fit` wrote for the default model


class Equipment(NamedTuple):
    verifier: Verifier | None
    policy: Policy | None
    reviser: Reviser | None


def equip(
    backend: EmbeddedProposer,
    store: Store | None,
    verifier: VerifierSource | None,
    policy: str | Path | None,
    reviser: str | Path | None,
) -> Equipment:
    """With no verifier or policy, the default model takes the shipped ones, as far as they suit its settings."""
    sampling, fitted = backend.settings.sampling, None
    if policy is not None:
        folder = Path(policy)
        if verifier is not None:
            raise InputError("a policy comes with its own verifier, so leave --verifier out")
        if (fitted := Policy.load(folder)).sampling != sampling:
            raise InputError(f"the policy {policy} was fitted for {fitted.sampling}, not {sampling}")
        if fitted.revises and reviser is not None:
            raise InputError(f"the policy {policy} comes with its own reviser, so leave --reviser out")
        if (public := fitted.public_verifier) and (problem := public.owner.mismatch(Owner.behind(backend))):
            raise InputError(f"cannot use the policy {policy}: {problem}")
        verifier = public.name if public else folder / VERIFIER
        reviser = folder / REVISER if fitted.revises else reviser
    elif verifier is None and belongs(SHIPPED / VERIFIER, backend):
        verifier, shipped = SHIPPED / VERIFIER, Policy.load(SHIPPED)
        fitted = shipped if shipped.sampling == sampling else None
    return Equipment(
        None if verifier is None else stored_verifier(load_verifier(verifier, backend, store), store),
        fitted,
        None if reviser is None else reviser_in(Path(reviser), backend, store),
    )


def reviser_in(folder: Path, backend: EmbeddedProposer, store: Store | None) -> Reviser:
    proposer = load_reviser(folder, backend)
    judge = load_verifier(folder / JUDGE, proposer, store)
    return Reviser(stored_proposer(proposer, store), stored_verifier(judge, store))
