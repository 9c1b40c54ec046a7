"""What a function has said of each event, so that another selector or a resumed run need not ask again."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from vcap_lib.base.code import checksum
from vcap_lib.base.errors import InputError
from vcap_lib.base.files import read_json, write_json


@dataclass(frozen=True)
class Answers:
    """Without a folder, nothing is kept. An answer holds after any earlier sentences, unless it looked at them."""

    folder: Path | None = None

    def _file(self, *question: object) -> Path:
        assert self.folder
        return self.folder / f"{checksum(json.dumps(question).encode())}.json"

    def get(self, video: str, position: int, earlier: Sequence[str]) -> list[str] | None:
        for context in (None, earlier) if self.folder else ():
            with suppress(InputError):
                return read_json(self._file(video, position, context))["sentences"]
        return None

    def keep(self, video: str, position: int, earlier: Sequence[str], asked: Collection[str], said: list[str]) -> None:
        if self.folder:
            self.folder.mkdir(exist_ok=True)
            for what in asked:
                (self.folder / f"asked-{what}").touch()
            file = self._file(video, position, earlier if "earlier" in asked else None)
            write_json(file, {"format": 1, "sentences": said})

    def has_asked(self, what: str) -> bool:
        return bool(self.folder and (self.folder / f"asked-{what}").exists())
