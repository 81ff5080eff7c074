import asyncio
import socket
from dataclasses import asdict
from typing import Annotated

from typer import Option

from mullover.cli import options
from mullover.cli.options import EquipmentOptions, ModelOptions, with_option_groups
from mullover.cli.terminal import as_text, say
from mullover.core.errors import InputError
from mullover.server.limits import KEY, Limits, key_for
from mullover.strategies import parse_strategy

LIMITS = Limits.model_construct()
GRACE_SECONDS = 10  # for the requests in hand, once it is told to stop


@with_option_groups
def serve(
    *,
    host: Annotated[str, Option(help=f"Any but loopback needs a key in {KEY}.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    budget: Annotated[int | None, Option(help=f"For a request that names none. By default, {LIMITS.budget}.")] = None,
    strategy: options.Strategy = "auto",
    max_budget: Annotated[int | None, Option(help="The most for a request. By default, 64 or --budget.")] = None,
    max_requests: Annotated[int, Option(help="In hand at once; more get 429.")] = LIMITS.max_requests,
    reply_verifier: Annotated[str | None, Option(help="Picks among replies that have no checkable answer.")] = None,
    equipment: EquipmentOptions,
    model: ModelOptions,
) -> None:
    """Answer OpenAI chat requests, with a page at / to watch it think."""
    import uvicorn

    from mullover.server.app import make_app

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            asyncio.get_running_loop().call_later(GRACE_SECONDS, app.state.give_up)
            await super().shutdown(sockets)

    max_budget = max(budget or 1, LIMITS.max_budget) if max_budget is None else max_budget
    budget = min(LIMITS.budget, max_budget) if budget is None else budget
    if budget > max_budget:
        raise InputError("--budget cannot be more than --max-budget")
    limits = Limits.of({"budget": budget, "max_budget": max_budget, "max_requests": max_requests})
    key, chosen = key_for(host), parse_strategy(strategy)
    with _listen(host, port) as listener, model.load(**asdict(equipment)) as solver:
        app = make_app(solver, key=key, strategy=chosen, reply_verifier=reply_verifier, **limits.model_dump())
        address = f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        say(as_text(f"Serving {solver.settings.model} at http://{address}/v1"), stderr=True)
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2 * GRACE_SECONDS, lifespan="off")
        Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    """Before the model loads, so that a port in use is refused at once."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener
