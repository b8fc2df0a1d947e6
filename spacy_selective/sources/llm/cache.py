"""Keep an LLM's answers on disk, as numbers under a hash of the request. No text is kept."""

import contextlib
import hashlib
import json
import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import platformdirs

from ...core.errors import Unavailable, first_line

FOLDER_VARIABLE = "SPACY_SELECTIVE_CACHE"


def key_of(*ingredients: Any) -> bytes:
    """Return the key for whatever depends on these plain `ingredients`, and on nothing else."""
    return hashlib.sha256(json.dumps(ingredients).encode()).digest()


class Cache:
    """Plain values by key, each on disk once `put` returns. Threads and processes may share it."""

    def __init__(self) -> None:
        folder = os.environ.get(FOLDER_VARIABLE) or platformdirs.user_cache_dir("spacy-selective")
        self._path, self._lock = Path(folder) / "llm-answers-1.sqlite", threading.Lock()
        with self._guarded():
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(mode=0o600)
            self._store = sqlite3.connect(
                self._path, timeout=60, isolation_level=None, check_same_thread=False
            )
            weakref.finalize(self, self._store.close)
            self._store.executescript(
                "PRAGMA synchronous = OFF;"  # A kill loses nothing even so, unlike a power cut.
                "CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value TEXT NOT NULL);"
                "CREATE TABLE IF NOT EXISTS unchecked (key BLOB PRIMARY KEY, shelf TEXT NOT NULL);"
            )

    def get(self, key: bytes) -> Any:
        """Return the value under `key`, or None if there is none."""
        with self._guarded():
            found = self._store.execute("SELECT value FROM entries WHERE key = ?", [key]).fetchall()
            return json.loads(found[0][0]) if found else None

    def put(self, key: bytes, value: Any, shelf: str | None = None) -> None:
        """Store `value`, which JSON must be able to hold, under `key`.

        With a `shelf`, it is among the `unchecked` entries of that until it is settled.
        """
        with self._changing():
            self._store.execute("REPLACE INTO entries VALUES (?, ?)", [key, json.dumps(value)])
            if shelf is not None:
                self._store.execute("REPLACE INTO unchecked VALUES (?, ?)", [key, shelf])

    def unchecked(self, shelf: str) -> list[bytes]:
        """Return the keys that any process has put on `shelf`, and that none has settled."""
        with self._guarded():
            found = self._store.execute("SELECT key FROM unchecked WHERE shelf = ?", [shelf])
            return [key for (key,) in found]

    def settle(self, keys: Sequence[bytes], *, keep: bool) -> None:
        """Keep the unchecked entries under `keys` for good, or else delete them."""
        with self._changing():
            self._store.executemany("DELETE FROM unchecked WHERE key = ?", zip(keys))
            if not keep:
                self._store.executemany("DELETE FROM entries WHERE key = ?", zip(keys))

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        with self._guarded(), self._store:
            self._store.execute("BEGIN IMMEDIATE")
            yield

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError, json.JSONDecodeError) as error:
            raise Unavailable(
                f"Cannot use {self._path}, the cache of the LLM's answers: {first_line(error)}. "
                f"Delete it if it is damaged, or set {FOLDER_VARIABLE} to another folder."
            ) from error
