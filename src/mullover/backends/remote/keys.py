"""Which key goes to which server. A key is named for one origin, and is sent to no other."""

import os
import re

from httpx2 import URL, InvalidURL

from mullover.core.errors import InputError

KEYS = "MULLOVER_KEYS"
OPENAI = "https://api.openai.com"


def parse_url(text: str) -> URL:
    """A base URL. With no path, it is taken to end in /v1."""
    try:
        url = URL(text)
    except InvalidURL:
        raise InputError("a server's URL is not valid; it should look like http://localhost:8000/v1") from None
    if url.userinfo or url.query or "@" in text:  # the message leaves the URL out, as it may hold a key
        raise InputError(f"a server's URL cannot hold a password or a query; put its key in {KEYS}")
    if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 80) < 1 << 16:
        raise InputError(f"{text!r} is not a URL such as http://localhost:8000/v1")
    return url.copy_with(path=url.path.rstrip("/").removesuffix("/chat/completions") or "/v1")


def origin(url: URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def key_for(url: URL) -> str | None:
    """From `MULLOVER_KEYS`, which lists URL=KEY pairs, or else `OPENAI_API_KEY` for the host that it is meant for."""
    pairs = [entry.partition("=")[::2] for entry in re.findall(r"[^\s,]+", os.environ.get(KEYS, ""))]
    if not all(address.lower().startswith(("http://", "https://")) and key for address, key in pairs):
        raise InputError(f"{KEYS} must list pairs such as https://api.example.com=KEY, with spaces between them")
    pairs.append((os.environ.get("OPENAI_BASE_URL") or OPENAI, os.environ.get("OPENAI_API_KEY", "").strip()))
    key = next((key for address, key in pairs if key and _is_at(url, address)), None)
    if key and not (key.isascii() and key.isprintable()):
        raise InputError(f"the key for {origin(url)} has characters that a header cannot hold")
    return key


def _is_at(url: URL, address: str) -> bool:
    try:
        return origin(URL(address)) == origin(url)
    except InvalidURL:
        return False
