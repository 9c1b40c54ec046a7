"""Results that other code made from the same settings and inputs: why they are not used, and keeping them."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from vcap_lib.base.errors import some
from vcap_lib.base.files import link_or_copy
from vcap_lib.base.progress import duration
from vcap_lib.cache.stage import Stage
from vcap_lib.cache.store import Entry, Manifest


def link_files(entry: Entry, folder: Path) -> None:
    """Give `folder` each file of the entry that it lacks. Stored files are only ever replaced, so links are safe."""
    for file in entry.files():
        target = folder / file.relative_to(entry.folder)
        if not target.exists():
            link_or_copy(file, target)


@dataclass(frozen=True)
class EarlierResult:
    entry: Entry
    record: Manifest
    changed: list[str]  # the code that differs now; empty if only an earlier stage's does
    transfer: Callable[[Entry, Path], None] = link_files

    @property
    def seconds(self) -> float:
        return self.record.get("seconds", 0)

    def reason(self) -> str:
        cause = f"{some(self.changed, 3)} has changed" if self.changed else "the code before it has changed"
        return f"{cause}; it took {duration(self.seconds)} last time" if "seconds" in self.record else cause

    def follows_from_inputs_of(self, stage: Stage) -> bool:
        """False if one of the stage's inputs now holds something other than what this result was made from."""
        used = self.record["inputs"]
        names = {name.partition("/")[0] for name in used}
        for each in stage.inputs:
            manifest = each.entry.manifest()
            if not manifest or each.name not in names:
                continue
            if manifest["content"] not in used.values():
                return False
            # All versions of a function leave the same files, so here it counts which one was kept.
            is_kept_part = each.parts and "kept_from" in manifest and "own_code" in self.record
            if is_kept_part and not used.keys() & {manifest["kept_from"], each.entry.name}:
                return False
        return True


def earlier_results(stage: Stage) -> list[EarlierResult]:
    """The finished ones first, and among equals the latest."""
    if stage.entry.damaged_files():  # the present code has made it
        return []
    found = []
    for entry in stage.cache.entries(f"{stage.name}/{stage.settings_key}-*"):
        record = entry.record() or {}
        if entry == stage.entry or "own_code" not in record:
            continue
        if stage.entry.manifest() and _names(entry) <= _names(stage.entry):  # it lacks the new videos too
            continue
        # A file of the same name in another folder is another project's, and no earlier version of this one.
        own_code = record["own_code"]
        if any(part not in stage.own_code and own_code[part] not in stage.own_code.values() for part in own_code):
            continue
        pairs = [(record["code"], stage.code), *zip(own_code.values(), stage.own_code.values(), strict=False)]
        changed = [file for then, now in pairs for file in then | now if then.get(file) != now.get(file)]
        found.append(EarlierResult(entry, record, changed))
    return sorted(found, key=lambda each: ("files" in each.record, each.entry.folder.stat().st_mtime), reverse=True)


def _names(entry: Entry) -> set[str]:
    return {file.name for file in entry.files()}


def keep(stage: Stage, earlier: EarlierResult) -> None:
    """Store the earlier result under the stage's key too, as if the present code had made it."""
    is_finished = "files" in earlier.record and not earlier.entry.damaged_files()
    with stage.entry.lock():
        if not is_finished and stage.entry.files():  # the present code's own beginning is the better one to resume
            return
        if stage.checked_files():
            shutil.rmtree(stage.folder)
        record = stage.record() | {"kept_from": earlier.entry.name}
        stage.entry.begin(record)
        earlier.transfer(earlier.entry, stage.folder)
        for file in earlier.entry.damaged_files():
            (stage.folder / file.relative_to(earlier.entry.folder)).unlink(missing_ok=True)
        if is_finished:
            carried = {name: earlier.record[name] for name in ("content", "seconds", "made_by")}
            stage.entry.finish(record | carried, stage.checked_files())
