"""Who may write to a run's folder: one whole run, or the shards of one run.

The system releases a lock when its process dies, so none is ever left over.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from evaltrack.core.errors import InputError
from evaltrack.running.shards import Shard


class Locks:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._whole = folder.with_name(f".{folder.name}.lock")
        self._home = folder.with_name(f".{folder.name}.locks")

    def turn(self) -> BaseFileLock:
        """Held for a moment, around any use of the files that shards have in common."""
        self._home.mkdir(parents=True, exist_ok=True)
        return FileLock(self._home / "turn")

    @contextmanager
    def claim(self, shard: Shard | None, set_up: str) -> Iterator[None]:
        """Held throughout. `set_up` is a digest of what the results depend on."""
        family = f"of-{shard.count}-{set_up}.lock" if shard else None
        own = self._home / f"{shard.number}-{family}" if shard else self._whole
        with ExitStack() as held:
            with self.turn():
                claims = [self._whole, *self._home.glob("*.lock")]
                siblings = {path for path in claims if path != own and path.name.partition("-")[2] == family}
                if any(_is_held(path) for path in claims if path not in siblings):
                    raise InputError(
                        f"Another run is writing to {self._folder}. Wait for it, or use another --name."
                        + " Only different shards of one command can share a folder." * bool(shard)
                    )
                held.enter_context(FileLock(own))
                if not any(map(_is_held, siblings)):
                    for scratch in self._folder.rglob(".*.part"):  # of a run that was killed while it wrote
                        scratch.unlink()
            yield


def _is_held(path: Path) -> bool:
    try:
        with FileLock(path).acquire(blocking=False):
            return False
    except Timeout:
        return True
