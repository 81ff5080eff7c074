import hashlib
import json

_as_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode  # once: each sample needs several names


def digest(*parts: object) -> str:
    """A name for JSON-like values that is the same in every process and release."""
    return hashlib.sha256(_as_json(parts).encode()).hexdigest()[:32]


def stream(*parts: object) -> int:
    """The seed of the random stream that belongs to `parts`."""
    return int(digest(*parts)[:16], 16)
