from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from fractions import Fraction
from typing import Literal

from mullover.core.cost import Cost, Tariff, Usage

Role = Literal["proposer", "verifier"]
TOKEN_BITS = 24  # enough for any vocabulary


class Ledger:
    """One question's account. It is told what was used, not what was computed, so no cache can change it."""

    def __init__(self, *, pays_for_preamble: bool = True) -> None:
        # The few-shot prefix that all questions share is charged to one question of a run.
        self._pays_for_preamble = pays_for_preamble
        self._trees: defaultdict[str, dict[int, int]] = defaultdict(dict)  # as the engine's, they hold only numbers
        self._outputs: defaultdict[tuple[Role, str], set[int]] = defaultdict(set)
        self._tokens: Counter[Role] = Counter()
        self._generated, self._flops, self._sized = 0, 0.0, True
        self._served: Counter[Hashable] = Counter()
        self._samples = Fraction()  # exact, so that the order in which samples end cannot move the sum
        self._searches: defaultdict[int, Counter[int]] = defaultdict(Counter)

    def charge_sample(self, share: float = 1) -> None:
        self._samples += Fraction(share)

    def charge_round(self, search: int, round_: int, steps: int) -> None:
        """The paper's rule for search: it costs as many generations as its widest round has steps."""
        self._searches[search][round_] += steps

    def charge_tokens(
        self, role: Role, tariff: Tariff, tokens: Sequence[int], *, outputs: Sequence[int], preamble: int = 0
    ) -> None:
        """Charge the tokens that this model has not read yet, and its head at each new position in `outputs`."""
        tree, node, path = self._trees[tariff.model], -1, []
        first_charged = 0 if self._pays_for_preamble else preamble
        written_after = outputs[0] if role == "proposer" and outputs else len(tokens)
        for position, token in enumerate(tokens):
            child = tree.get(edge := node << TOKEN_BITS | token)
            if child is None:
                child = tree[edge] = len(tree)
                if position >= first_charged:
                    self._tokens[role] += 1
                    self._generated += position > written_after
                    self._flops += tariff.flops(position)
            path.append(node := child)
        before = len(read := self._outputs[role, tariff.model])
        read.update(path[position] for position in outputs)
        self._flops += (len(read) - before) * tariff.per_output

    def charge_served(self, role: Role, usage: Usage, parameters: float | None, prompt: Hashable = None) -> None:
        """Tokens as a server bills them. FLOPs take it to cache, and so to read each named `prompt` only once."""
        self._tokens[role] += usage.read + usage.written
        self._generated += usage.written
        fresh = 0 if prompt is None else max(0, usage.prompt - self._served[prompt])
        self._served[prompt] += fresh
        self._flops += 2 * (parameters or 0) * (fresh + usage.written)
        self._sized &= parameters is not None

    def total(self, seconds: float = 0) -> Cost:
        exact = self._samples + sum(max(rounds.values()) for rounds in self._searches.values())
        generations = int(exact) if exact.denominator == 1 else float(exact)
        flops = self._flops if self._sized else None
        return Cost(generations, self._tokens["proposer"], self._tokens["verifier"], flops, seconds, self._generated)
