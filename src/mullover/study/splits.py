"""Seeded splits that keep twin questions on one side, so that a verifier is never tested on what it memorised."""

import hashlib
import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, groupby, pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from mullover.core.errors import InputError
from mullover.core.question import Question

# The share of word pairs that two outlines have in common (Dice). At 0.6, short unrelated problems chain together.
NEAR_COPY = 0.65
# A group above both is the template that the file was generated from. That is the task itself, and is dealt singly.
TEMPLATE_SIZE, TEMPLATE_SHARE = 10, 0.1

_BLOCK = 256  # questions compared with all others at once; bounds memory
_TOKEN = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d\u2e80-\uffff]+|\w|[-+*/^=<>%]")  # CJK has no spaces: one token a character
_PRONOUNS = frozenset(["he", "she", "him", "her", "his", "hers", "himself", "herself"])
_NUMBER_WORDS = re.compile(r"one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w{3,5}teen|twenty|fifty")


def twin_groups(texts: Sequence[str]) -> list[int]:
    """A group for each text, numbered from 0 in order of first appearance.

    Texts that differ only in names and numbers share a group, as do near copies, and twins of twins.
    """
    if not texts:
        return []
    outlines = _outlines(texts)
    distinct = {outline: index for index, outline in enumerate(dict.fromkeys(outlines))}
    _, components = connected_components(_near_copies(list(distinct)), directed=False)
    numbers: dict[int, int] = {}
    return [numbers.setdefault(components[distinct[outline]], len(numbers)) for outline in outlines]


def families(questions: Sequence[Question]) -> list[Sequence[Question]]:
    """The sets of questions that must stay on one side of a split."""
    groups: dict[int, list[Question]] = defaultdict(list)
    for question, group in zip(questions, twin_groups([question.text for question in questions]), strict=True):
        groups[group].append(question)

    template_size = max(TEMPLATE_SIZE, TEMPLATE_SHARE * len(questions))
    return [hand for twins in groups.values() for hand in ([twins] if len(twins) <= template_size else _repeats(twins))]


def _repeats(questions: list[Question]) -> list[list[Question]]:
    by_text: dict[str, list[Question]] = defaultdict(list)
    for question in questions:
        by_text[question.text.strip()].append(question)
    return list(by_text.values())


def split_questions(questions: Sequence[Question], shares: Mapping[str, float], seed: int) -> dict[str, list[Question]]:
    """Deals the questions out in proportion to `shares`, twins together. Each split comes shuffled."""
    if not any(shares.values()) or not all(0 <= share < math.inf for share in shares.values()):
        raise InputError(f"shares must be 0 or more, and not all 0: {dict(shares)}")
    splits: dict[str, list[Question]] = {name: [] for name in shares}
    open_splits = [name for name in shares if shares[name]]
    # Largest first: every split gets its part of the large families, and single questions even out the sizes.
    for twins in sorted(
        families(questions), key=lambda twins: (-len(twins), min(_draw(seed, "deal", q) for q in twins))
    ):
        emptiest = min(open_splits, key=lambda name: (len(splits[name]) / shares[name], -shares[name]))
        splits[emptiest] += twins
    return {name: shuffled(members, seed) for name, members in splits.items()}


def shuffled(questions: Sequence[Question], seed: int) -> list[Question]:
    return sorted(questions, key=lambda question: _draw(seed, "order", question))


def _draw(seed: int, purpose: str, question: Question) -> bytes:
    """A hash, since no library promises the same shuffle in its next version."""
    return hashlib.sha256(f"{seed}\n{purpose}\n{question.id}\n{question.text}".encode()).digest()


def _outlines(texts: Sequence[str]) -> list[tuple[str, ...]]:
    """Each text's words, with one placeholder for every name and another for every number."""
    tokens = [_TOKEN.findall(text.lower() if text.isupper() else text) for text in texts]
    counts = Counter(token for text in tokens for token in text)

    def mask(token: str) -> str:
        if token[0].isdigit() or _NUMBER_WORDS.fullmatch(token.lower()):
            return "<number>"
        # The counts catch a name that this text typed in lower case.
        is_name = token[0].isupper() or token in _PRONOUNS or counts[token.title()] > counts[token]
        return "<name>" if is_name else token

    masks = {token: mask(token) for token in counts}
    # Runs collapse, so that "Mary Ann" matches "Bo".
    return [tuple(word for word, _ in groupby(masks[token] for token in text)) for text in tokens]


def _near_copies(outlines: Sequence[tuple[str, ...]]) -> csr_array:
    """The adjacency matrix of outlines that share most of their word pairs.

    Two that share k pairs must share one that is not among either's k - 1 commonest. Only those are compared in full.
    """
    pairs = [set(pairwise(("", *outline, ""))) for outline in outlines]
    counts = Counter(chain.from_iterable(pairs))
    rank = {pair: place for place, pair in enumerate(sorted(counts, key=counts.__getitem__))}
    rows, sizes = [sorted(map(rank.__getitem__, members)) for members in pairs], np.array(list(map(len, pairs)))

    def rarest(shared: float) -> csr_array:
        kept = [row[: len(row) + 1 - int(shared * len(row))] for row in rows]
        columns, bounds = np.fromiter(chain.from_iterable(kept), int), np.cumsum([0, *map(len, kept)])
        return csr_array((np.ones(len(columns), bool), columns, bounds), shape=(len(rows), len(rank)))

    whole, as_longer, as_shorter = rarest(0), rarest(NEAR_COPY / (2 - NEAR_COPY)), rarest(NEAR_COPY).T.tocsr()
    links = []
    for start in range(0, len(rows), _BLOCK):
        found = np.add((as_longer[start : start + _BLOCK] @ as_shorter).nonzero(), [[start], [0]])
        first, second = found[:, sizes[found[0]] >= sizes[found[1]]]
        near = 2 * np.diff((whole[first] * whole[second]).indptr) >= NEAR_COPY * (sizes[first] + sizes[second])
        links.append([first[near], second[near]])
    first, second = np.concatenate(links, 1)
    return csr_array((np.ones(len(first), bool), (first, second)), shape=(len(rows), len(rows)))


def distinct(questions: Sequence[Question]) -> list[Question]:
    """A repeated question would only repeat its samples, and make the intervals too narrow."""
    first: dict[str, Question] = {}
    for question in questions:
        first.setdefault(question.text.strip(), question)
    return list(first.values())


def apart_from(held_out: Sequence[Question], questions: Sequence[Question]) -> list[Question]:
    """The questions that are no twin of a held-out one."""
    seen = {question.text.strip() for question in questions}
    if leaked := [question.id for question in held_out if question.text.strip() in seen]:
        raise InputError(f"held-out question {leaked[0]} is also a training question")
    reserved = set(held_out)
    return [question for twins in families([*questions, *held_out]) if reserved.isdisjoint(twins) for question in twins]


def training_splits(
    questions: Sequence[Question], held_out: Sequence[Question] | None, seed: int
) -> dict[str, list[Question]]:
    """To train on, to pick a checkpoint, and to report on. None is empty."""
    if held_out is None:
        splits = split_questions(questions, {"training": 0.8, "validation": 0.1, "held-out": 0.1}, seed)
    else:
        splits = split_questions(apart_from(held_out, questions), {"training": 0.9, "validation": 0.1}, seed)
        splits["held-out"] = list(held_out)
    if empty := [name for name, part in splits.items() if not part]:
        raise InputError(f"{len(questions)} questions leave none for the {empty[0]} split; use more distinct ones")
    return splits
