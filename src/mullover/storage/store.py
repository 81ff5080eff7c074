"""Samples, scores and features, each kept for good under everything that decided it."""

import json
import sqlite3
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

from mullover.core.conversation import as_key
from mullover.core.cost import Usage
from mullover.core.errors import InputError
from mullover.core.hashing import digest
from mullover.core.ledger import Ledger
from mullover.core.ports import Draw, Proposer, Verifier
from mullover.core.solution import Continuation, Solution, Step

APPLICATION_ID = 0x6D756C6C  # "mull"
VERSION = 1
TABLES = ("samples", "scores", "features")


class Store:
    def __init__(self, path: str | Path) -> None:
        self.path = path
        try:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
            self._open(path)
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"cannot open the sample store {path}: {error}") from None

    def _open(self, path: str | Path) -> None:
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            if not self._one("SELECT count(*) FROM sqlite_master"):
                self._db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                self._db.execute(f"PRAGMA user_version = {VERSION}")
                for table in TABLES:
                    self._db.execute(f"CREATE TABLE {table} (key TEXT PRIMARY KEY, value BLOB NOT NULL)")
        if self._one("PRAGMA application_id") != APPLICATION_ID:
            raise InputError(f"{path} is another program's database, not a sample store")
        if self._one("PRAGMA user_version") != VERSION:
            raise InputError(f"{path} was written by a newer mullover; upgrade to open it")
        # Each row is committed at once, so a kill loses none; the log spares a disk sync for each.
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = NORMAL")

    async def keep(self, table: str, key: str, make: Callable[[], Awaitable[bytes]]) -> bytes:
        """The value under `key`, made if there is none. Where two writers race, both get the first one's."""
        if (value := self.find(table, key)) is None:
            value = await make()
            if not self._execute(f"INSERT OR IGNORE INTO {table} VALUES (?, ?)", key, value).rowcount:
                return await self.keep(table, key, make)
        return value

    def find(self, table: str, key: str) -> bytes | None:
        return self._one(f"SELECT value FROM {table} WHERE key = ?", key)

    def close(self) -> None:
        self._db.close()

    def _one(self, query: str, *values: str) -> Any:
        row = self._execute(query, *values).fetchone()
        return row and row[0]

    def _execute(self, query: str, *values: str | bytes) -> sqlite3.Cursor:
        try:
            return self._db.execute(query, values)
        except sqlite3.Error as error:  # such as a full disk
            raise OSError(f"cannot use the sample store {self.path}: {error}") from error


class StoredProposer:
    def __init__(self, proposer: Proposer, store: Store) -> None:
        self._proposer, self._store = proposer, store
        self.identity = proposer.identity

    def at(self, **sampling: Any) -> Proposer:
        return StoredProposer(self._proposer.at(**sampling), self._store)

    def check(self, question: str) -> None:
        self._proposer.check(question)

    async def propose(self, question: str, prefix: Solution, draw: Draw) -> Continuation:
        async def make() -> bytes:
            steps, ending, usage = await self._proposer.propose(question, prefix, draw)
            return json.dumps([steps, ending, *(usage or ())]).encode()

        key = digest(self.identity, as_key(question), prefix.steps, draw, *prefix.earlier)
        steps, ending, *usage = json.loads(await self._store.keep("samples", key, make))
        written = tuple(Step(text, tuple(tokens)) for text, tokens in steps)
        return Continuation(written, ending, Usage(*usage) if usage else None)

    def charge(self, question: str, solution: Solution, ledger: Ledger) -> None:
        self._proposer.charge(question, solution, ledger)


class StoredVerifier:
    def __init__(self, verifier: Verifier, store: Store) -> None:
        self._verifier, self._store = verifier, store
        self.identity = verifier.identity
        self.scores_prompts = getattr(verifier, "scores_prompts", False)

    async def score(self, question: str, solution: Solution) -> Sequence[float]:
        async def make() -> bytes:
            return json.dumps(list(await self._verifier.score(question, solution))).encode()

        key = digest(self.identity, as_key(question), *solution.content)
        return json.loads(await self._store.keep("scores", key, make))

    def charge(self, question: str, solution: Solution, ledger: Ledger) -> None:
        self._verifier.charge(question, solution, ledger)


def stored_proposer(proposer: Proposer, store: Store | None) -> Proposer:
    return StoredProposer(proposer, store) if store else proposer


def stored_verifier(verifier: Verifier, store: Store | None) -> Verifier:
    return StoredVerifier(verifier, store) if store and verifier.identity else verifier
