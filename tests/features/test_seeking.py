"""Seeking, and one decoding for several streams, against playing the file from its start."""

import random
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest
import torch

from vcap_lib.data import Event, Video
from vcap_lib.features import playback
from vcap_lib.features.extraction import Clip, ExtractionJob, chosen_frames, embed_frames, extract_together
from vcap_lib.features.frames import NotSeekable, picture, pictures_of_event, seekable_frames, timed_frames
from vcap_lib.features.streams import StreamSettings

SCENERY = np.random.default_rng(0).integers(256, size=(16, 80, 3), dtype=np.uint8).repeat(4, 0).repeat(4, 1)
STEADY = range(0, 2400, 40)
FILES = {
    "b-frames.mp4": {},
    "b-frames.mkv": {},
    "open groups.mp4": {"options": {"x264-params": "open-gop=1:b-adapt=0"}},
    "cut by an edit list.mp4": {"starts": range(-200, 2200, 40)},
    "starts late.mkv": {"starts": range(3000, 5400, 40)},
    "uneven.mp4": {"starts": [*range(0, 1200, 40), *range(5000, 14000, 300)]},
    "hevc.mp4": {"codec": "hevc", "options": {"x265-params": "log-level=none"}},
    "vp9.webm": {"codec": "vp9"},
}


def write(path, codec="h264", starts=STEADY, options=None):
    """No two frames are alike, and every twelfth is a key frame. `starts` are in thousandths of a second."""
    with av.open(str(path), "w") as container:
        track = container.add_stream(codec, 25, options, width=64, height=64, time_base=Fraction(1, 1000))
        track.codec_context.gop_size = 12
        for number, start in enumerate(starts):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(SCENERY[:, 2 * number : 2 * number + 64]))
            frame.pts, frame.time_base = start, Fraction(1, 1000)
            container.mux(track.encode(frame))
        container.mux(track.encode())
    return path


def timing(frames):
    return [(time, frame.end, frame.held) for time, frame in frames]


@pytest.mark.parametrize("name", FILES)
def test_seeking_gives_the_times_and_pictures_of_playing(tmp_path, name):
    played, chance = list(timed_frames(path := write(tmp_path / name, **FILES[name]))), random.Random(0)
    with seekable_frames(path) as listed:
        assert timing(listed) == timing(played)
        for count in (1, 3, 3, 20, len(played)):
            for number in sorted(chance.sample(range(len(played)), count)):
                assert picture(listed[number][1]) == picture(played[number][1])


def copied(path, target):
    """The same packets in another container, with the timestamps that they had."""
    with av.open(str(path)) as source, av.open(str(target), "w") as copy:
        track = copy.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.size:
                packet.stream = track
                copy.mux(packet)
    return target


@pytest.mark.parametrize("name", ["a.avi", "from avi.mp4", "from avi.mkv"])
def test_b_frames_keep_their_times_where_the_stamps_only_count_packets(tmp_path, name):
    path = tmp_path / "a.avi"
    with av.open(str(path), "w") as container:
        track = container.add_stream("h264", 25, {"x264-params": "b-adapt=0:bframes=5"}, width=64, height=64)
        for number in range(40):
            container.mux(track.encode(av.VideoFrame.from_ndarray(np.full((64, 64, 3), 6 * number, np.uint8))))
        container.mux(track.encode())
    if name != path.name:
        path = copied(path, tmp_path / name)
    assert [time for time, _ in timed_frames(path)] == pytest.approx(np.arange(40) / 25)
    video = Video("a", tuple(Event((), number / 25, (number + 1) / 25) for number in range(14)), 1.6)
    assert [round(np.mean(pictures_of_event(path, video, at, 1, 1)[0]) / 6) for at in range(14)] == list(range(14))


def test_a_format_whose_packets_say_too_little_is_not_sought_in(tmp_path):
    with pytest.raises(NotSeekable), seekable_frames(write(tmp_path / "a.ts")):
        pass


def orders(path):
    def backbone(window):
        def embed(pictures):
            return pictures.reshape(len(pictures) // window, -1)[:, ::97]

        return SimpleNamespace(window=window, batch_size=4, resize=np.asarray, embed=embed, device=torch.device("cpu"))

    choices = [(1, {"fps": 2}), (4, {"fps": 25}), (1, {"frames": 5}), (1, {"pooling": "start-middle-end"})]
    clip = Clip("a", path, ((0.3, 1.1), (1.0, 99)))
    return [
        ExtractionJob([clip], backbone(window), StreamSettings(backbone="x", **choice)) for window, choice in choices
    ]


def assert_each_is_as_alone(orders, found):
    for order, (rows, faults) in zip(orders, found, strict=True):
        alone = embed_frames(chosen_frames(order.clips[0], order.settings), order.backbone)
        assert not faults and rows["a"].times.tolist() == alone.times.tolist()
        assert rows["a"].vectors.tolist() == alone.vectors.tolist()


@pytest.mark.parametrize("name", ["b-frames.mp4", "uneven.mp4"])
def test_all_streams_share_one_decoding(tmp_path, monkeypatch, name):
    wanted, converted, convert = orders(write(tmp_path / name, **FILES[name])), [], playback._picture
    with monkeypatch.context() as watched:
        watched.delattr(playback, "play")
        watched.setattr(playback, "_picture", lambda frame, *rest: converted.append(frame.pts) or convert(frame, *rest))
        found = extract_together(wanted)
    assert converted == sorted(set(converted))
    assert_each_is_as_alone(wanted, found)


def test_a_video_whose_damage_shows_half_way_is_played_from_its_start(tmp_path):
    with av.open(str(path := write(tmp_path / "a.mp4"))) as container:
        place = list(container.demux())[40].pos
    path.write_bytes(path.read_bytes()[:place] + b"\xff" * 4 + path.read_bytes()[place + 4 :])
    found = extract_together(orders(path))
    assert all(rows["a"].lost for rows, _ in found)
    assert_each_is_as_alone(orders(path), found)
