"""What a cache remembers of its inputs, beside the stages."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import read_json, write_json


class Notes:
    """Notes are held back until the cache exists, so a dry run makes none."""

    def __init__(self, root: Path) -> None:
        self.folder = root / "inputs"
        self._waiting: dict[str, Callable[[], Any]] = {}

    def read(self, name: str) -> Any:
        with suppress(InputError):
            return read_json(self.folder / f"{name}.json")

    def write(self, name: str, value: Any) -> None:
        with suppress(OSError):  # a cache that cannot be written to can still be read
            write_json(self.folder / f"{name}.json", value, indent=None)

    def locked(self, name: str) -> AbstractContextManager[Any]:
        try:
            return FileLock(self.folder.with_name("locks") / f"{name}.lock").acquire()
        except OSError:
            return nullcontext()

    def once_in_use(self, name: str, work: Callable[[], Any]) -> Any:
        """What `work` gives, or None while it has to wait."""
        if self.folder.parent.exists():
            return work()
        self._waiting[name] = work
        return None

    def catch_up(self) -> None:
        while self._waiting:
            self._waiting.popitem()[1]()
