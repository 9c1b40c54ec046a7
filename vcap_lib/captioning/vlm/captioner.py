"""A pretrained model as a captioner: what it is asked of an event, and its answers as candidates."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch

from vcap_lib.base.progress import progress
from vcap_lib.captioning.footage import Footage
from vcap_lib.captioning.functions import candidates_of, seed_everything
from vcap_lib.data.model import Video
from vcap_lib.decoding.searches import Candidates
from vcap_lib.decoding.selectors import Search
from vcap_lib.decoding.turns import DecodingSettings, Turn
from vcap_lib.models.vlm import Question, Vlm, VlmSettings
from vcap_lib.text.phrases import extract_phrases, pool_phrases

_VIDEOS_AT_ONCE = 64


def frame_count(video: Video, position: int, settings: VlmSettings) -> int:
    """A video of many short events would otherwise take longer to describe than to watch."""
    if len(video.events) == 1 or not settings.seconds_per_frame:
        return settings.frames
    start, end = video.events[position].span(video.duration)
    return max(1, int(min(settings.frames, (end - start) / settings.seconds_per_frame)))


def question(footage: Footage, event: int, settings: VlmSettings) -> Question:
    video, position = footage.places[event]
    pictures = footage.pictures(video, position, frame_count(video, position, settings))
    hints = footage.captions(event)[: settings.captions] if settings.retrieved != "none" else []
    if settings.retrieved == "phrases":
        hints = [phrase.text for phrase in pool_phrases(extract_phrases(hints))]
    listed = "; ".join(hint.strip(". ") for hint in hints)
    return Question(pictures, f"{settings.hint} {listed}.\n{settings.prompt}" if hints else settings.prompt)


@dataclass(frozen=True)
class VlmCaptioner:
    load: Callable[[], Vlm]  # not before the first question, and not kept here, as it can take gigabytes

    def videos_at_once(self, search: Search, settings: DecodingSettings) -> int:
        return _VIDEOS_AT_ONCE

    def propose(self, turn: Turn) -> Candidates:
        vlm, rows = self.load(), progress(range(len(turn.events)), "describing")
        with torch.inference_mode():
            return candidates_of(turn, [each for row in rows for each in _answers(vlm, turn, row)])


def _answers(vlm: Vlm, turn: Turn, row: int) -> Iterator[tuple[str, int, int, float]]:
    footage, settings = turn.source, turn.settings
    assert isinstance(footage, Footage)
    asked = question(footage, turn.events[row], vlm.settings)
    seed_everything(f"{turn.seed}/{turn.videos[row]}/{turn.position}")
    if turn.search == "sample":
        written = vlm.write(asked, settings.samples, settings.temperature)
    else:
        written = vlm.write(asked, settings.beam, beams=turn.search == "beam")
    counts = Counter(written)
    sentences = list(dict.fromkeys([*written, *map(footage.vocabulary.decode, turn.borrowed[row])]))
    # A lone candidate wins whatever its probability.
    totals = vlm.log_probabilities(asked, sentences)[0].tolist() if len(sentences) > 1 else [0.0]
    return ((sentence, row, counts[sentence], total) for sentence, total in zip(sentences, totals, strict=True))
