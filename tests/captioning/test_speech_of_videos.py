"""Where a new video's speech comes from, and what a model is told of it."""

import json
import shutil
import subprocess

import av
import numpy as np
import pytest
import torch
from chat_server import completion, serving
from tiny import write_video

from vcap_lib import InputError, Model
from vcap_lib.captioning.speech import said_in
from vcap_lib.data.model import Event
from vcap_lib.data.speech import lines_in
from vcap_lib.features.sound import read_sound
from vcap_lib.features.whisper import Whisper, WhisperSettings

RATE = 16_000
SRT = "1\n00:00:00,200 --> 00:00:01,800\n<i>{}</i>\n\n2\n00:00:02,200 --> 00:00:03,800\n[Music]\n"
NO_MODEL = Whisper(WhisperSettings(model="no such model"))


def write_sound(path, samples, start=0.0):
    """A video whose sound begins at `start` seconds."""
    with av.open(str(path), "w") as container:
        pictures = container.add_stream("mpeg4", rate=4, width=32, height=24)
        sound = container.add_stream("pcm_s16le", rate=RATE, layout="mono")
        container.mux([*pictures.encode(av.VideoFrame(32, 24, "yuv420p")), *pictures.encode()])
        frame = av.AudioFrame.from_ndarray((samples[None] * 30_000).astype(np.int16), "s16", "mono")
        frame.sample_rate = RATE
        frame.pts = round(start * RATE)
        container.mux([*sound.encode(frame), *sound.encode()])
    return path


def melody(seconds):
    times = np.arange(RATE // 2) / RATE
    notes = [np.sin(2 * np.pi * pitch * times) * np.exp(-4 * times) for pitch in (262, 330, 392, 523)]
    return np.resize(np.concatenate(notes), seconds * RATE) / 2


def test_a_line_belongs_to_the_spans_that_hold_half_of_it_or_are_half_filled_by_it():
    lines = [Event(("early",), 0, 2.5), Event(("inside",), 3, 4), Event(("long",), 4.5, 20)]
    assert lines_in(lines, 2, 5) == ["inside"]
    assert lines_in(lines, 6, 7) == ["long"]
    assert lines_in(lines, 0, float("inf")) == ["early", "inside", "long"]


def test_silence_music_and_no_sound_give_no_text_and_load_no_model(tmp_path):
    threads = torch.get_num_threads()
    videos = [write_sound(tmp_path / "quiet.mkv", np.zeros(3 * RATE)), write_sound(tmp_path / "tune.mkv", melody(6))]
    for video in [*videos, write_video(tmp_path / "mute.mp4", [90] * 4)]:
        assert said_in(video, NO_MODEL) == []
    assert torch.get_num_threads() == threads


def test_sound_that_starts_late_keeps_its_time(tmp_path):
    sound = read_sound(write_sound(tmp_path / "late.mkv", melody(1), start=3), RATE)
    assert np.flatnonzero(sound)[0] / RATE == pytest.approx(3, abs=0.01)


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
def test_whisper_gives_the_words_with_their_times(tmp_path):
    subprocess.run(["espeak-ng", "-v", "en-us", "-w", tmp_path / "voice.wav", "Now open the window."], check=True)
    samples = np.concatenate([melody(5), read_sound(tmp_path / "voice.wav", RATE), np.zeros(4 * RATE)])
    whisper = Whisper(WhisperSettings(model="openai/whisper-tiny"))
    (line,) = said_in(write_sound(tmp_path / "talk.mkv", samples), whisper)
    assert "window" in line.sentences[0] and 4.5 < line.start < line.end < 7.5


def test_a_subtitle_track_is_read(tmp_path):
    (tmp_path / "source.srt").write_text(SRT.format("Hello, you"))
    with av.open(str(tmp_path / "source.srt")) as source, av.open(str(tmp_path / "clip.mkv"), "w") as container:
        pictures = container.add_stream("mpeg4", rate=4, width=32, height=24)
        track = container.add_stream_from_template(source.streams[0])
        container.mux([*pictures.encode(av.VideoFrame(32, 24, "yuv420p")), *pictures.encode()])
        for packet in source.demux():
            if packet.size:
                packet.stream = track
                container.mux(packet)
    assert said_in(tmp_path / "clip.mkv", NO_MODEL) == [Event(("Hello, you",), 0.2, pytest.approx(1.8))]


def test_the_prompt_holds_each_event_s_speech_and_never_vcap_s_own_captions(tmp_path, vcap):
    video = write_video(tmp_path / "clip.mp4", [(200, 30, 30)] * 16)
    prompts = []

    def answer(request):
        prompts.append(json.dumps(request))
        return completion("A red wall.")

    with serving(answer) as server:
        model = Model("any", endpoint=server.url, concurrency=1)  # so that its requests arrive in order
        command = ["caption", video, "--model", "any", "--endpoint", server.url, "--events", "whole", "--speech"]
        for words in ("first words", "mended words", "mended words"):
            (tmp_path / "clip.en.srt").write_text(SRT.format(words))
            assert vcap(*command, "--format", "srt", "--out", tmp_path)[0] == 0
        assert len(prompts) == 2 and "first words" in prompts[0] and "mended words" in prompts[1]

        prompts.clear()
        model.caption(video, [(0, 2), (2, 4)], speech=True)
        model.caption(video, [(0, 2)])
    assert ["mended words" in each for each in prompts] == [True, False, False]
    assert not any("Music" in each for each in prompts)


def test_a_model_that_cannot_read_speech_says_so(tmp_path):
    with pytest.raises(InputError, match="small: this model cannot read speech"):
        Model("small").caption(tmp_path / "clip.mp4", speech=True)
