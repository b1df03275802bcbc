"""Helper models' answers, kept so that one defense's attack spares the next one the work."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.core.hashing import digest


class HelperCache:
    """An SQLite file that may be deleted at any time. When it is locked or damaged, answers are simply computed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection: sqlite3.Connection | None = None

    def _open(self) -> sqlite3.Connection:
        if self._connection is None:
            connection = sqlite3.connect(self._path, timeout=2)
            connection.execute("PRAGMA synchronous = OFF")
            connection.execute("CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, answer TEXT) WITHOUT ROWID")
            self._connection = connection
        return self._connection

    def recall(self, helper: str, questions: Sequence[str]) -> Mapping[str, Any]:
        by_key = {digest([helper, question]): question for question in questions}
        with suppress(sqlite3.Error, ValueError):
            query = "SELECT key, answer FROM answers WHERE key IN (SELECT value FROM json_each(?))"
            rows = self._open().execute(query, [json.dumps(list(by_key))]).fetchall()
            return {by_key[key]: json.loads(answer) for key, answer in rows}
        return {}

    def keep(self, helper: str, answers: Mapping[str, Any]) -> None:
        rows = [(digest([helper, question]), json.dumps(answer)) for question, answer in answers.items()]
        with suppress(sqlite3.Error), self._open() as connection:
            connection.executemany("INSERT OR IGNORE INTO answers VALUES (?, ?)", rows)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
