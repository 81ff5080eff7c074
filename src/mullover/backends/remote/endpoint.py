"""From URLs to a client: what the servers there are, and which model they serve."""

import warnings
from typing import Any, NamedTuple

from mullover.backends.remote.client import Client, Server
from mullover.backends.remote.dialects import Dialect, LlamaCpp, Sglang, Vllm, recognise
from mullover.core.errors import InputError
from mullover.settings import Settings


class Served(NamedTuple):
    dialect: type[Dialect]
    model: str
    source: str  # the checkpoint or file behind the name, where the server tells
    parameters: float | None


def connect(settings: Settings) -> tuple[Client, Served]:
    servers = [Server(address) for address in dict.fromkeys(settings.base_url)]
    served, *others = (_served_by(server, settings.model) for server in servers)
    for server, other in zip(servers[1:], others, strict=True):
        if other != served:
            raise InputError(f"{servers[0].url} and {server.url} differ in their kind or their model, so cannot share")
    limits = [settings.concurrency or _slots(server, served.dialect) for server in servers]
    served = served._replace(parameters=settings.parameters or served.parameters)
    return Client(servers, limits, settings.timeout), served


def _served_by(server: Server, model: str) -> Served:
    """A name that is not listed is mostly left for the server to judge: some load on demand, and some take any name."""
    listing = server.look_up("models", needed=True)
    listed = listing.get("data") if isinstance(listing, dict) else listing
    cards: dict[str, dict[str, Any]] = {
        card["id"]: card for card in (listed if isinstance(listed, list) else []) if _is_card(card)
    }
    if not model and len(cards) != 1:
        names = f"it serves {', '.join(list(cards)[:8])}{', ...' * (len(cards) > 8)}" if cards else "it lists none"
        raise InputError(f"name the model at {server.url} with --model, or as --fallback; {names}")
    card = cards.get(model) or next(iter(cards.values()), {})
    model, meta = model or card["id"], card.get("meta") or {}
    is_ours = model == card.get("id") or len(cards) == 1
    source = f"{card.get('root') or ''} {meta.get('size', '')}".strip() if is_ours else ""
    dialect = recognise(server, card)
    if model not in cards and dialect is Vllm:
        raise InputError(f"{server.url} has no model {model}; it serves {', '.join(cards)}")
    if model not in cards and dialect in (LlamaCpp, Sglang):
        warnings.warn(f"{server.url} calls its model {card['id']}, and is taken to serve {model}", stacklevel=1)
    return Served(dialect, model, source, meta.get("n_params") if is_ours else None)


def _is_card(card: Any) -> bool:
    return isinstance(card, dict) and isinstance(card.get("id"), str)


def _slots(server: Server, dialect: type[Dialect]) -> int:
    """llama.cpp would queue the rest, where they would wait against their time-outs."""
    match server.look_up("/props") if dialect is LlamaCpp else None:
        case {"total_slots": int(slots)} if slots > 0:
            return slots + 1  # one is always ready to take a slot that comes free
    return dialect.concurrency
