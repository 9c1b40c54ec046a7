"""`vcap caption`."""

import pickle
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from tqdm import tqdm

from vcap_lib.base.errors import InputError
from vcap_lib.base.progress import say, speak_for
from vcap_lib.base.settings import map_values
from vcap_lib.base.slurm import SlurmOptions, SlurmQueue
from vcap_lib.cli.studies import Slurm

if TYPE_CHECKING:
    from vcap_lib.captioning import Model
    from vcap_lib.captioning.confidence import Confidence
    from vcap_lib.captioning.corpus import CorpusVideo
    from vcap_lib.captioning.labels import LabelFolder, Provenance
    from vcap_lib.data.model import Video

_MODEL = "A hub name, a model's folder, or the quick packaged model. [default: SmolVLM2-500M]"
Format = Literal["text", "json", "vtt", "srt", "html", "sidecar", "jsonl"]


def caption(
    videos: Annotated[list[Path], typer.Argument(help="Video files, folders of frames, or folders of either.")],
    model: Annotated[str | None, typer.Option(metavar="NAME|DIR|small", help=_MODEL)] = None,
    endpoint: Annotated[
        str | None, typer.Option(metavar="URL", help="Send the frames to this server with OpenAI's chat API.")
    ] = None,
    events: Annotated[str, typer.Option(metavar="FILE|auto|whole", help="Where the events come from.")] = "auto",
    format: Annotated[Format, typer.Option(help="What to write.")] = "text",
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write here, and skip what is finished.")] = None,
    prompt: Annotated[str | None, typer.Option(metavar="TEXT", help="What to ask a pretrained model.")] = None,
    speech: Annotated[bool, typer.Option("--speech", help="Tell the model what is said in each event.")] = False,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting of a pretrained model.")
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of a file of events that is not Unicode, such as cp1252.")
    ] = None,
    columns: Annotated[
        str | None, typer.Option(metavar="start=KEY,end=KEY", help="Name the keys of a file of events.")
    ] = None,
    confidence: Annotated[
        bool, typer.Option("--confidence", help="Score each sentence against its frames, and mark the doubtful.")
    ] = False,
    trust_code: Annotated[bool, typer.Option("--trust-code", help="Run the code that a saved model carries.")] = False,
    jobs: Annotated[
        int, typer.Option(metavar="N", min=1, max=256, help="Describe N videos at a time, on cores or GPUs.")
    ] = 1,
    slurm: Slurm = None,
) -> None:
    """Describe videos, with a timed sentence for each event."""
    if format in ("sidecar", "jsonl") and not out:
        raise InputError(f"--format {format} writes files. Add --out DIR, which may be the videos' own folder")
    cluster = None if slurm is None else SlurmOptions.parse(slurm)
    if cluster and not out:
        raise InputError("--slurm writes files. Add --out DIR")
    if cluster and jobs > 1:
        raise InputError("--slurm cannot go with --jobs. To share the videos among N tasks, give it array=N")
    from vcap_lib.captioning.corpus import distinctly_named, find_videos
    from vcap_lib.captioning.labels import LabelFolder

    settings = _settings(assignments or [], prompt=prompt, endpoint=endpoint)
    options: dict[str, Any] = {}  # of `Model.caption`. A result is finished only for these and the model's settings
    if speech:
        options["speech"] = True
    folder = LabelFolder(out.expanduser(), format) if out else None
    found = find_videos(videos, folder.path if folder else None)
    if folder:
        wanted = folder.writable(folder.named(found), Path(events).expanduser())
    elif format in ("vtt", "srt") and len(found) > 1:
        raise InputError("a subtitle file is for one video. Add --out DIR to get a file for each")
    else:
        wanted = distinctly_named(found)
    request = _Captioning(model, trust_code, settings, options, events, encoding, columns, confidence)

    if folder and cluster:
        done = _submit(request, wanted, folder, cluster)
    else:
        with request.describing(min(jobs, len(wanted))) as (describe, at_once):
            if folder:
                done = _label(wanted, describe, at_once, folder, _provenance(request, folder))
            else:
                done = _print(wanted, describe, at_once, format)
    if usage := request.loaded.usage():
        say(usage)
    if done < len(found):
        raise typer.Exit(2)


@dataclass
class _Captioning:
    """How the command describes a video. `replace` gives a copy with nothing loaded, for another process."""

    model: str | None
    trust_code: bool
    settings: dict[str, Any]
    options: dict[str, Any]
    events: str
    encoding: str | None
    columns: str | None
    confidence: bool

    @cached_property
    def loaded(self) -> "Model":
        from vcap_lib.captioning import Model

        return Model(self.model, tidy=True, trust_code=self.trust_code, **self.settings)

    @cached_property
    def scorer(self) -> "Confidence | None":
        from vcap_lib.captioning.confidence import Confidence

        return Confidence() if self.confidence else None

    def describe(self, video: "CorpusVideo") -> "Video":
        captioned = self.loaded.caption(video.file, self.events, self.encoding, self.columns, **self.options)
        if not captioned.events:
            say(f"{video.file}: blank or without any event, so there is nothing to describe")
        elif self.scorer:
            captioned = self.scorer.added_to(captioned, video.file)
        return replace(captioned, id=video.name)

    @contextmanager
    def describing(self, jobs: int) -> Iterator[tuple[Callable[["CorpusVideo"], "Video"], int]]:
        """What describes a video, and how many threads may call it. A served model has its `concurrency` instead."""
        import torch

        from vcap_lib.base.workers import worker_pool

        if self.loaded.videos_at_once > 1 or jobs <= 1:
            yield self.describe, self.loaded.videos_at_once
            return
        pickled = pickle.dumps(replace(self))
        with worker_pool(jobs, max(1, torch.get_num_threads() // jobs)) as submit:
            yield (lambda video: submit(_describe_in_a_job, pickled, video).result()), jobs


_unpickled_once = cache(pickle.loads)  # so a job's process keeps its model from one video to the next


def _describe_in_a_job(pickled: bytes, video: "CorpusVideo") -> "Video":
    speak_for(video.name)
    return _unpickled_once(pickled).describe(video)


def _submit(request: _Captioning, videos: list["CorpusVideo"], folder: "LabelFolder", cluster: SlurmOptions) -> int:
    """Queue an array for the videos that are neither finished nor queued. Returns how many videos there are."""
    from vcap_lib.cache.keys import digest

    provenance = _provenance(request, folder)
    queue = SlurmQueue(folder.path)
    with queue.submitting():
        queued = queue.queued()
        command = digest(repr([request, folder.format]))
        keys = {video: f"{command}/{video.name}" for video in videos}
        left = [video for video in videos if keys[video] not in queued and not folder.has(video, provenance)]
        if left:
            count = min(cluster.array, len(left))
            tasks = [partial(_label_share, replace(request), left[task::count], folder) for task in range(count)]
            options = cluster.cpu if request.settings.get("endpoint") else cluster.gpu
            job = queue.submit(f"caption:{folder.path.resolve().name}", tasks, options, [keys[each] for each in left])
            print(job.id, job.name)
    say(f"{len(left):,} videos submitted, {len(videos) - len(left):,} finished or queued before")
    say(f"To follow them: vcap status {shlex.quote(str(folder.path))}")
    return len(videos)


def _label_share(request: _Captioning, videos: list["CorpusVideo"], folder: "LabelFolder") -> None:
    """One task of the array."""
    done = _label(videos, request.describe, request.loaded.videos_at_once, folder, _provenance(request, folder))
    if done < len(videos):
        raise InputError(f"{len(videos) - done:,} videos have no captions")


def _settings(assignments: list[str], **named: Any) -> dict[str, Any]:
    """From `--set`, with or without a study's `vlm.`, and from the settings that have an option of their own."""
    settings = {}
    if assignments:
        from vcap_lib.study.loading import parse_assignments

        settings = parse_assignments(each.removeprefix("vlm.") for each in assignments)
    for key in settings:
        if key in ("folder", "tidy", "trust_code"):  # `Model` would take these for its own arguments
            raise InputError(f"unknown setting '{key}'")
        if named.get(key) is not None:
            raise InputError(f"--{key} and --set {key} are the same setting. Give only one")
    return settings | {key: value for key, value in named.items() if value is not None}


def _provenance(request: _Captioning, folder: "LabelFolder") -> Callable[[Path], "Provenance"]:
    """For each video. Of a file of events, only the video's own count, so that the file may grow."""
    from vcap_lib.cache.keys import Checksums
    from vcap_lib.captioning.labels import RESULTS, Provenance
    from vcap_lib.captioning.spans import GivenEvents

    checksums = Checksums(folder.path / RESULTS / ".checksums.json")

    def by_content(key: dict[str, Any]) -> dict[str, Any]:
        return map_values(key, lambda each: checksums.of(each).hash if isinstance(each, Path) else each)

    model = request.loaded
    events = request.events
    scored_by = {"confidence": request.scorer.metric.signature} if request.scorer else {}
    settings = by_content(model.key() | request.options | scored_by)
    checksums.save()
    given = GivenEvents()

    def of_video(file: Path) -> Provenance:
        listed = given.spans(file, events, request.encoding, request.columns) or ()
        spans = events if events in ("auto", "whole") else [*map(list, listed)]
        speech = by_content(model.speech_key(file, request.options.get("speech", False)))
        return Provenance(model.name, settings.get("prompt", ""), settings | speech | {"events": spans})

    return of_video


def _label(
    videos: list["CorpusVideo"],
    describe: Callable[["CorpusVideo"], "Video"],
    at_once: int,
    folder: "LabelFolder",
    provenance: Callable[[Path], "Provenance"],
) -> int:
    """Write into the folder and print the files' paths. Returns how many videos are finished."""
    from vcap_lib.captioning.corpus import each_video

    def label(video: "CorpusVideo") -> bool:
        return folder.label(video, provenance(video.file), lambda: describe(video))

    done = new = 0
    try:
        for video, is_new in each_video(label, videos, at_once):
            done += 1
            new += is_new
            if folder.format != "jsonl":
                tqdm.write(str(folder.path / folder.file_of(video)))
                sys.stdout.flush()
    finally:
        if folder.format == "jsonl" and done:
            print(folder.write_metadata())
    if len(videos) > 1 or done > new:
        say(f"{new:,} captioned, {done - new:,} finished before, {len(videos) - done:,} failed")
    return done


def _print(videos: list["CorpusVideo"], describe: Callable[["CorpusVideo"], "Video"], at_once: int, format: str) -> int:
    """Print all captions, in the videos' order. Returns how many videos have them."""
    from vcap_lib.captioning import render
    from vcap_lib.captioning.corpus import each_video

    captioned = {}
    try:
        for video, described in each_video(describe, videos, at_once):
            captioned[video] = described
    finally:
        if captioned:
            print(render({video.file: captioned[video] for video in videos if video in captioned}, format), end="")
    return len(captioned)
