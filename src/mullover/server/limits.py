import ipaddress
import os

from pydantic import Field

from mullover.core.errors import InputError
from mullover.settings import DEFAULT_BUDGET, MAX_BUDGET, Checked

KEY = "MULLOVER_SERVE_KEY"
MAX_BODY_BYTES = 1 << 20
MAX_MESSAGES = 1000
BODY_SECONDS = 60


class Limits(Checked):
    budget: int = Field(default=DEFAULT_BUDGET, ge=1, le=MAX_BUDGET)  # for a request that names none
    max_budget: int = Field(default=64, ge=1, le=MAX_BUDGET)
    max_requests: int = Field(default=256, ge=1)  # in hand at once


def key_for(host: str) -> str | None:
    """The key that clients must send. Only loopback may go without one."""
    key = os.environ.get(KEY, "").strip()
    if not key and not is_loopback(host):
        raise InputError(f"other machines could reach {host}, so set {KEY} to a key for clients to send")
    return key or None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
