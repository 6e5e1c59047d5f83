"""Writes an LMDB store in steps, so that it can be stopped at any moment and carried on."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

import lmdb

from evaltrack.core.errors import InputError
from evaltrack.dataset_adapters import lmdb_store
from evaltrack.dataset_adapters.lmdb_store import DATA_FILE, FORMAT_VERSION, RECORD_KEY, used_bytes

STEP_BYTES = 64 * 2**20  # held in memory until they are committed


class Writer:
    """The caller keeps other writers away."""

    def __init__(self, path: Path, dataset: str) -> None:
        self._path, self._dataset = path, dataset
        lmdb_store.release(path)
        self._environment = lmdb.open(str(path), lock=False, readahead=False)
        try:
            lmdb_store.check_whole(self._environment, path)
            record = lmdb_store.read_record(self._environment, path) or {}
            if self._environment.stat()["entries"] and record.get("dataset") != dataset:
                raise InputError(f"{path} is not a store of {dataset} that evaltrack built. Use another --out.")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._environment.close()

    def mark(self, unfinished: bool) -> None:
        record = {"format": FORMAT_VERSION, "dataset": self._dataset, "unfinished": unfinished}
        self._commit({RECORD_KEY: json.dumps(record).encode()})

    def get(self, key: str) -> bytes | None:
        with self._environment.begin() as transaction:
            data = transaction.get(key.encode())
            return None if data is None else bytes(data)

    def put(self, files: Iterable[tuple[str, bytes]]) -> None:
        """In order: a file is never in the store without all those before it."""
        step, size = {}, 0
        for key, data in files:
            step[key.encode()] = data
            if (size := size + len(data)) > STEP_BYTES:
                self._commit(step)
                step, size = {}, 0
        self._commit(step)

    def remove(self, keys: Iterable[str], folder: str) -> None:
        prefix = f"{folder}/".encode()
        self._make_room(0)
        with self._environment.begin(write=True) as transaction:
            for key in keys:
                transaction.delete(key.encode())
            cursor = transaction.cursor()
            while cursor.set_range(prefix) and bytes(cursor.key()).startswith(prefix):
                cursor.delete()
        self._cover_free_pages()

    def _commit(self, files: dict[bytes, bytes]) -> None:
        self._make_room(sum(len(data) + 2**15 for data in files.values()))
        with self._environment.begin(write=True) as transaction:
            for key, data in files.items():
                transaction.put(key, data)
        self._cover_free_pages()

    def _make_room(self, size: int) -> None:
        """The map grows with the store, because some systems give a file the whole size of its map."""
        needed = used_bytes(self._environment) + size + STEP_BYTES
        if needed > self._environment.info()["map_size"]:
            self._environment.set_mapsize((needed + STEP_BYTES) >> 20 << 20)

    def _cover_free_pages(self) -> None:
        """LMDB leaves free pages at the end unwritten, and the file would then look cut short."""
        if (self._path / DATA_FILE).stat().st_size < (used := used_bytes(self._environment)):
            os.truncate(self._path / DATA_FILE, used)
