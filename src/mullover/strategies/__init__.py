"""Ways to spend a budget on one question."""

from mullover.core.errors import InputError
from mullover.strategies.backtrack import Backtrack
from mullover.strategies.base import BuiltIn
from mullover.strategies.beam import Beam, Lookahead
from mullover.strategies.best_of_n import BestOfN
from mullover.strategies.context import Context, Strategy
from mullover.strategies.dvts import DVTS
from mullover.strategies.particles import Particles
from mullover.strategies.revise import Critique, Revise, ReviseBeam
from mullover.strategies.selection import Outcome
from mullover.strategies.voting import Auto, Greedy, Majority

__all__ = [
    "DVTS",
    "Auto",
    "Backtrack",
    "Beam",
    "BestOfN",
    "Context",
    "Critique",
    "Greedy",
    "Lookahead",
    "Majority",
    "Outcome",
    "Particles",
    "Revise",
    "ReviseBeam",
    "Strategy",
]

BUILT_IN: dict[str, type[BuiltIn]] = {
    kind.name: kind
    for kind in (
        Auto,
        Greedy,
        Majority,
        BestOfN,
        Beam,
        Lookahead,
        DVTS,
        Particles,
        Backtrack,
        Revise,
        ReviseBeam,
        Critique,
    )
}


def parse_strategy(strategy: str | Strategy) -> Strategy:
    """`name` or `name:setting=value,...`; a strategy object passes through."""
    if callable(strategy):
        return strategy
    name, _, settings = "".join(strategy.lower().split()).partition(":")
    if (kind := BUILT_IN.get(name.replace("_", "-"))) is None:
        raise InputError(f"no strategy {name!r}; use one of: {', '.join(BUILT_IN)}")
    values: dict[str, str] = {}
    for setting in filter(None, settings.split(",")):
        key, _, value = setting.partition("=")
        if key not in kind.model_fields:
            raise InputError(f"{name} has no setting {key!r}; it has: {', '.join(kind.model_fields) or 'none'}")
        if values.setdefault(key, value) != value:
            raise InputError(f"{name}: {key} is set twice")
    return kind.of(values, name)


def with_stops(strategy: str | Strategy, confidence: float | None, seconds: float | None = None) -> Strategy:
    chosen = parse_strategy(strategy)
    stops = {name: value for name, value in {"confidence": confidence, "seconds": seconds}.items() if value is not None}
    if not stops:
        return chosen
    if not isinstance(chosen, Auto):
        raise InputError(f"--confidence and --max-seconds say when auto stops, and {strategy} spends its whole budget")
    return Auto.of(chosen.model_dump() | stops)


def needs(strategy: Strategy | None, what: str) -> bool:
    """`what` is verifier, reviser, steps or chat. A user's own strategy need not say."""
    return getattr(strategy, f"needs_{what}", False)


def strategy_name(strategy: Strategy) -> str:
    """Its `str`, unless that would be a memory address."""
    text = str(strategy)
    return getattr(strategy, "__name__", type(strategy).__name__) if " at 0x" in text else text
