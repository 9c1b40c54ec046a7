"""Speech recognition. Whisper invents words for silence and music, so it hears only where Silero VAD finds a voice."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import torch

from vcap_lib.base.device import best_device
from vcap_lib.base.errors import InputError
from vcap_lib.base.hub import ModelSource, load_network, load_pretrained, loading, model_source
from vcap_lib.base.progress import progress
from vcap_lib.base.settings import Settings
from vcap_lib.data.model import Event
from vcap_lib.data.speech import spoken

_RATE = 16_000
_WINDOW = 30  # seconds that Whisper hears at once
_PAUSE = 1.0  # seconds without a voice that end a passage
_TOKENS_A_SECOND = 12  # more than anyone says, so it ends a loop of repeated words


class WhisperSettings(Settings):
    model: str = "openai/whisper-small"
    language: str | None = None  # or else it is detected for each video


class Whisper:
    """The network is loaded when the first voice is found. Threads may share it."""

    def __init__(self, settings: WhisperSettings) -> None:
        self.settings = settings
        self._lock = Lock()

    @cached_property
    def source(self) -> ModelSource:
        return model_source(self.settings.model)

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from transformers import WhisperForConditionalGeneration, WhisperProcessor

        name = self.settings.model
        device = best_device()
        precision = torch.float16 if device.type == "cuda" else torch.float32
        with loading(f"the Whisper model '{name}'", self.source):
            processor = load_pretrained(WhisperProcessor, name, self.source)
            network = load_network(WhisperForConditionalGeneration, name, self.source, dtype=precision)
        return processor, network.to(device)

    def transcribe(self, video: Path) -> list[Event]:
        """An event for each line that is said. A folder of frames, or a file without sound, has none."""
        from vcap_lib.features.sound import read_sound  # a study that has its transcripts runs without PyAV

        if video.is_dir():
            return []
        with self._lock:
            sound = read_sound(video, _RATE)
            passages = voiced_passages(sound)
            if not passages:
                return []
            language = self._language(np.concatenate([sound[each] for each in passages])[: _WINDOW * _RATE])
            shown = progress(passages, f"transcribing {video.name}")
            return spoken(line for each in shown for line in self._lines(sound[each], each.start / _RATE, language))

    def _spectrogram(self, sound: np.ndarray) -> torch.Tensor:
        processor, network = self._loaded
        features = processor.feature_extractor(sound, sampling_rate=_RATE, return_tensors="pt").input_features
        return features.to(network.device, network.dtype)

    def _language(self, sound: np.ndarray) -> str | None:
        """Once for a video, as one passage is often too short to tell. None for a model that knows only English."""
        processor, network = self._loaded
        if not getattr(network.generation_config, "is_multilingual", False):
            return None
        return self.settings.language or processor.decode(network.detect_language(self._spectrogram(sound)))

    def _lines(self, sound: np.ndarray, start: float, language: str | None) -> Iterator[Event]:
        processor, network = self._loaded
        length = len(sound) / _RATE
        try:
            written = network.generate(
                self._spectrogram(sound),
                attention_mask=(torch.arange(_WINDOW * 100, device=network.device) < length * 100)[None].long(),
                language=language,
                task="transcribe" if language else None,
                return_timestamps=True,
                return_segments=True,
                max_new_tokens=16 + round(length * _TOKENS_A_SECOND),
            )
        except ValueError as error:  # an unknown language
            raise InputError(f"the Whisper model '{self.settings.model}': {error!s:.300}") from None
        for segment in written["segments"][0]:
            if segment["start"] < length:  # the rest of the window is silence
                text = processor.decode(segment["tokens"], skip_special_tokens=True)
                begin, end = (round(start + min(float(segment[edge]), length), 2) for edge in ("start", "end"))
                yield Event((text,), begin, end)


def voiced_passages(sound: np.ndarray) -> list[slice]:
    """The samples of each stretch of speech. None is longer than Whisper's window."""
    threads = torch.get_num_threads()
    import silero_vad

    torch.set_num_threads(threads)  # the import sets them to one
    if not len(sound):
        return []
    found = silero_vad.get_speech_timestamps_sequence(
        sound,
        silero_vad.load_silero_vad(sequence=True),
        max_speech_duration_s=_WINDOW,
        min_silence_duration_ms=round(1000 * _PAUSE),
        speech_pad_ms=200,
    )
    return [slice(each["start"], each["end"]) for each in found]
