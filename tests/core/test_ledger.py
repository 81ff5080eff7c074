import math

from hypothesis import given
from hypothesis import strategies as st

from mullover.core.cost import Tariff
from mullover.core.hashing import digest, stream
from mullover.core.ledger import Ledger

MODEL = Tariff("model", per_token=1000, per_attended_token=1, per_output=1_000_000)


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=6), max_size=12))
def test_each_distinct_token_and_output_is_charged_once(paths):
    ledger = Ledger()
    for path in paths:
        ledger.charge_tokens("proposer", MODEL, path, outputs=[len(path) - 1])
    prefixes = {tuple(path[:end]) for path in paths for end in range(1, len(path) + 1)}
    cost = ledger.total()
    assert cost.proposer_tokens == len(prefixes)
    assert cost.flops == sum(1000 + len(prefix) for prefix in prefixes) + 1_000_000 * len(set(map(tuple, paths)))


def test_a_second_model_pays_again_and_a_head_on_the_same_model_pays_only_for_itself():
    ledger = Ledger()
    ledger.charge_tokens("proposer", MODEL, [1, 2, 3], outputs=[])
    before = ledger.total().flops
    ledger.charge_tokens("verifier", Tariff("model", 1000, 1, per_output=7), [1, 2, 3], outputs=[2])
    assert (ledger.total().verifier_tokens, ledger.total().flops) == (0, before + 7)
    ledger.charge_tokens("verifier", Tariff("other", 1, 0, 0), [1, 2, 3], outputs=[])
    assert ledger.total().verifier_tokens == 3


def test_only_one_question_pays_for_the_preamble():
    ledger = Ledger(pays_for_preamble=False)
    ledger.charge_tokens("proposer", MODEL, [1, 2, 3, 4], outputs=[], preamble=3)
    assert (ledger.total().proposer_tokens, ledger.total().flops) == (1, 1004)


def test_keys_and_streams_never_change():
    """Stored samples are found by these."""
    assert digest(0, "solve", "é", (1, 2)) == "5d1bcc740be5ba729fac1c758df05099"
    assert stream("origin", 3) == 17934016563475279416


@given(st.permutations([1 / 3, 0.1, 5 / 7, -0.3, 17 / 58, 1]))
def test_generations_do_not_depend_on_the_order_of_their_charges(shares):
    ledger = Ledger()
    for share in shares:
        ledger.charge_sample(share)
    assert ledger.total().generations == math.fsum(shares)
