"""Which tokens are in the KV cache, and in which slots.

A node, one token after one exact prefix, is known by its slot. The tree holds only numbers: a million objects would
cost the garbage collector more time than a small model's passes take.
"""

from array import array
from collections import OrderedDict
from collections.abc import Iterable

from mullover.core.ledger import TOKEN_BITS

ROOT = -1


class TokenTree:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._slots: dict[int, int] = {}  # by edge: the parent's slot and the token, as one number
        self._edges = array("q")  # by slot
        self._uses = array("q", bytes(8 * (capacity + 1)))  # children, and jobs whose path ends there; the root's last
        self._freed: list[int] = []  # these are reused before new slots are touched
        self._released: OrderedDict[int, None] = OrderedDict()  # least recently used first

    def __len__(self) -> int:
        return len(self._slots)

    def follow(self, node: int, tokens: Iterable[int]) -> list[int]:
        """The nodes below `node` along `tokens`, for as far as they are cached."""
        found = []
        for token in tokens:
            if (node := self._slots.get(node << TOKEN_BITS | token, ROOT)) == ROOT:
                break
            found.append(node)
        return found

    def grow(self, parent: int, token: int) -> int | None:
        """A new child of a held node, which takes over the hold. None if every slot is on a held path."""
        if not self._freed and len(self._edges) < self.capacity:
            self._freed.append(len(self._edges))
            self._edges.append(0)
        while not self._freed and self._released:
            self._evict_branch(self._released.popitem(last=False)[0])
        if not self._freed:
            return None
        child, edge = self._freed.pop(), parent << TOKEN_BITS | token
        self._slots[edge], self._edges[child], self._uses[child] = child, edge, 1
        return child

    def hold(self, node: int, instead_of: int = ROOT) -> None:
        """Keep the path to `node`, which runs through `instead_of`. The root is always kept."""
        self._uses[instead_of] -= 1
        self._uses[node] += 1

    def release(self, node: int) -> None:
        """Let go of a path. It stays cached until its slots are needed."""
        self._uses[node] -= 1
        self._released[node] = None
        self._released.move_to_end(node)

    def _evict_branch(self, node: int) -> None:
        while node != ROOT and not self._uses[node] and node not in self._released:
            del self._slots[edge := self._edges[node]]
            self._freed.append(node)
            node = edge >> TOKEN_BITS
            self._uses[node] -= 1
