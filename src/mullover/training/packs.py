"""Training texts laid out as trees, so that a prefix which they share passes through the model once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

# A pack's activations are most of training's memory, and a larger one is no faster. Long texts still share a little.
MOST_TOKENS, MOST_GROWTH = 1024, 1.5


class Text(NamedTuple):
    """The loss falls on the tokens from `first_target` on, and on no others."""

    tokens: tuple[int, ...]
    first_target: int


@dataclass
class Pack:
    """Nodes in depth-first order, so that those which attend to a node follow it in one run."""

    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    last_below: list[int] = field(default_factory=list)  # where each node's run ends
    paths: list[list[int]] = field(default_factory=list)  # each text's nodes; its last token predicts nothing

    @classmethod
    def of(cls, texts: Sequence[Text]) -> "Pack":
        """`texts` are sorted."""
        pack, path, previous = cls(), list[int](), tuple[int, ...]()
        for text in texts:
            read = text.tokens[:-1]
            shared = _shared(previous, read)
            path = path[:shared] + list(range(len(pack.tokens), len(pack.tokens) + len(read) - shared))
            pack.tokens += read[shared:]
            pack.positions += range(shared, len(read))
            pack.last_below += path[shared:]
            for node in path:
                pack.last_below[node] = max(pack.last_below[node], path[-1])
            pack.paths.append(path)
            previous = read
        return pack

    def sees(self, window: int | None = None) -> np.ndarray:
        """[nodes, nodes]: whether the row attends to the column."""
        nodes, positions = np.arange(len(self.tokens)), np.array(self.positions)
        ancestors = (nodes[:, None] >= nodes) & (nodes[:, None] <= np.array(self.last_below))
        return ancestors & (positions[:, None] - positions < window) if window else ancestors


def group(texts: Sequence[Text], width: int) -> Iterator[list[Text]]:
    """Sorted neighbours share a pack for as long as that is cheaper than a pass of their own, for a model this wide."""

    def cost(nodes: int) -> float:
        """In tokens' matrix products: the fixed cost of a pass, and attention over the whole square of the mask."""
        return 1e6 / width**2 + nodes * (1 + nodes / (3 * width))

    pack, size = list[Text](), 0
    for text in sorted(texts):
        alone = len(text.tokens)
        joined = size + alone - (_shared(pack[-1].tokens, text.tokens) if pack else 0)
        if pack and (joined > max(MOST_TOKENS, MOST_GROWTH * alone) or cost(joined) > cost(size) + cost(alone)):
            yield pack
            pack, joined = [], alone
        pack.append(text)
        size = joined
    if pack:
        yield pack


def _shared(one: Sequence[int], other: Sequence[int]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))
