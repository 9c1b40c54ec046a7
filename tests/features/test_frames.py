from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image
from tiny import write_video

from vcap_lib import InputError
from vcap_lib.captioning.video import FeatureExtractor, VideoFile
from vcap_lib.data import Event, Video
from vcap_lib.features.extraction import Clip, chosen_frames, embed_frames
from vcap_lib.features.frames import frames_by_rate, picture, timed_frames
from vcap_lib.features.streams import StreamSettings, event_steps

THOUSANDTH = Fraction(1, 1000)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_a_turned_or_mirrored_video_comes_out_upright(tmp_path, degrees, mirrored):
    stored = np.arange(0, 240, 40, np.uint8).reshape(2, 3).repeat(16, 0).repeat(16, 1)
    with av.open(str(tmp_path / "phone.mp4"), "w") as container:
        stream = container.add_stream("mpeg4", rate=4, width=48, height=32)
        stream.set_display_rotation(degrees, hflip=mirrored)
        container.mux(stream.encode(av.VideoFrame.from_image(Image.fromarray(stored))) + stream.encode())
    ((_, frame),) = timed_frames(tmp_path / "phone.mp4")
    turned = np.rot90(stored, degrees // 90)
    np.testing.assert_allclose(np.array(picture(frame))[..., 0], turned[:, ::-1] if mirrored else turned, atol=12)


def duration(path):
    """As the pass that embeds a new video finds it."""
    extractor = FeatureExtractor({"grey": StreamSettings(backbone="grey")}, 1, _load_backbone=lambda *name: GREY)
    file = VideoFile(path, extractor, finds_events=False)
    file.embed_video("grey")
    return file.duration


def test_time_runs_on_where_two_recordings_were_joined(tmp_path):
    file = write_video(tmp_path / "a.ts", [90] * 50, 25, "mpeg2video")
    file.write_bytes(2 * file.read_bytes())
    assert [time for time, _ in timed_frames(file)] == pytest.approx(np.arange(100) / 25)


def test_a_tag_that_is_not_utf8_does_no_harm(tmp_path):
    file = write_video(tmp_path / "a.mkv", [90] * 3)
    assert b"Lavf" in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(b"Lavf", b"caf\xe9"))
    assert len(list(timed_frames(file))) == 3


def test_a_codec_that_ffmpeg_lacks_is_refused_by_name(tmp_path):
    file = write_video(tmp_path / "a.avi", [90] * 3)
    file.write_bytes(file.read_bytes().replace(b"FMP4", b"QQQQ"))
    with pytest.raises(InputError, match=r"a\.avi: FFmpeg has no decoder"):
        list(timed_frames(file))


def add_track(container, shades, starts, last=100, codec="mpeg4", **attributes):
    """A track and its packets, with times in thousandths of a second."""
    track = container.add_stream(codec, rate=10, width=32, height=32, time_base=THOUSANDTH)
    for name, value in attributes.items():
        setattr(track if name == "disposition" else track.codec_context, name, value)
    return track, shades, starts, last


def mux(container, *tracks):
    for track, shades, starts, last in tracks:
        for shade, start, end in zip(shades, starts, [*starts[1:], starts[-1] + last], strict=True):
            frame = av.VideoFrame.from_image(Image.new("RGB", (32, 32), (shade,) * 3))
            frame.pts, frame.time_base = start, THOUSANDTH
            for packet in track.encode(frame):
                packet.duration = round((end - start) * THOUSANDTH / packet.time_base)
                container.mux(packet)


def shade(frame):
    return round(np.mean(picture(frame)) / 50) * 50


@pytest.mark.parametrize(("default", "expected"), [(0, 100), (1, 100), (2, 200)])
def test_the_default_track_is_played_but_never_a_cover(tmp_path, default, expected):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        contents = [([0], [0]), ([100] * 9, range(0, 900, 100)), ([200] * 3, [0, 100, 200])]
        if default == 0:
            contents.pop()
        tracks = [add_track(container, *each, disposition=int(at == default)) for at, each in enumerate(contents)]
        mux(container, *tracks)
    assert {shade(frame) for _, frame in timed_frames(tmp_path / "a.mkv")} == {expected}


@pytest.mark.parametrize(("lag", "start"), [(4000, 4.0), (100, 0.0)])
def test_times_count_from_the_sound_unless_the_lag_is_a_codec_s(tmp_path, lag, start):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        track, sound = add_track(container, [0, 0], [lag, lag + 100]), container.add_stream("flac", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 40_000), np.int16), "s16", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        container.mux(sound.encode(silence) + sound.encode())
        mux(container, track)
    assert [time for time, _ in timed_frames(tmp_path / "a.mkv")] == pytest.approx([start, start + 0.1])


@pytest.fixture
def slides(tmp_path):
    """Black until 0.1 s, dark until 8 s, and light until 10 s."""
    with av.open(str(tmp_path / "slides.mp4"), "w") as container:
        mux(container, add_track(container, [0, 100, 200], [0, 100, 8000], last=2000))
    return tmp_path / "slides.mp4"


GREY = SimpleNamespace(window=1, batch_size=8, resize=np.asarray, embed=lambda pictures: pictures.mean((1, 2)))


def test_the_last_frame_lasts_as_long_as_the_file_says(slides):
    assert duration(slides) == pytest.approx(10)


@pytest.mark.parametrize("choice", [{}, {"frames": 10}, {"pooling": "start-middle-end"}])
def test_events_of_a_variable_rate_video_get_the_frame_that_is_on_screen(slides, choice):
    spans, settings = ((6.0, 7.2), (8.6, 9.9)), StreamSettings(backbone="grey", **choice)
    rows = embed_frames(chosen_frames(Clip("a", slides, spans), settings), GREY)
    pooled = event_steps(rows, Video("a", tuple(Event((), *span) for span in spans), 10), settings, 4)
    for (steps, middle), expected in zip(pooled, (100, 200), strict=True):
        np.testing.assert_allclose([*steps, middle], expected, atol=4)


def test_a_slow_steady_video_gives_each_frame_once(tmp_path):
    frames = timed_frames(write_video(tmp_path / "a.mp4", [0, 50, 100], rate=1))
    assert [time for time, _ in frames_by_rate(frames, 2)] == [0, 1, 2]


@pytest.mark.parametrize("number", [5, 18])
def test_a_damaged_packet_is_counted_and_the_rest_decoded(tmp_path, capsys, number):
    file = scratch(write_video(tmp_path / "a.mp4", range(0, 200, 10), codec="h264"), number)
    assert len(list(timed_frames(file))) == 19
    assert duration(file) == pytest.approx(5, abs=0.26)
    assert f"{file}: decoded past 1 damaged packet\n" in capsys.readouterr().err


def scratch(file, number):
    with av.open(str(file)) as container:
        place = list(container.demux())[number].pos
    with file.open("r+b") as stream:
        stream.seek(place)
        stream.write(b"\xff" * 8)
    return file


@pytest.mark.parametrize(("degrees", "size"), [(0, (64, 32)), (90, (32, 64))])
def test_wide_pixels_are_stretched_before_the_picture_is_turned(tmp_path, degrees, size):
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        track = add_track(container, [90], [0], sample_aspect_ratio=Fraction(2))
        track[0].set_display_rotation(degrees)
        mux(container, track)
    assert picture(next(timed_frames(tmp_path / "a.mp4"))[1]).size == size


def write_tagged(file, signal, **tags):
    """Bars of 16 by 16 pixels, from RGB signals between 0 and 1."""
    bars = (np.array(signal)[None].repeat(16, 0).repeat(16, 1) * 65535).astype(np.uint16)
    frame = av.VideoFrame.from_ndarray(bars, "rgb48le").reformat(format="yuv420p10le", dst_colorspace=9)
    with av.open(str(file), "w") as container:
        track = container.add_stream("ffv1", width=frame.width, height=16, pix_fmt="yuv420p10le")
        for name, value in tags.items():
            setattr(track.codec_context, name, value)
        container.mux(track.encode(frame) + track.encode())
    return file


# Diffuse white, a highlight of twice its light, and BT.709's red, in BT.2020's primaries.
@pytest.mark.parametrize(
    ("transfer", "signal"),
    [(16, [[0.58] * 3, [0.65] * 3, [0.53, 0.33, 0.22]]), (18, [[0.75] * 3, [0.88] * 3, [0.66, 0.23, 0.11]])],
    ids=["PQ", "HLG"],
)
def test_hdr_is_mapped_to_standard_colours_and_keeps_its_highlights(tmp_path, transfer, signal):
    file = write_tagged(tmp_path / "a.mkv", signal, color_trc=transfer, color_primaries=9, colorspace=9)
    white, highlight, red = np.array(picture(next(timed_frames(file))[1]), int)[8, 8::16]
    assert 160 < white.min() < highlight.min() - 20 and red[0] > 160 and red[1:].max() < 0.33 * red[0]


def test_colours_that_cannot_be_converted_are_refused_by_name(tmp_path):
    file = write_tagged(tmp_path / "a.mkv", [[0.5] * 3], colorspace=8)
    with pytest.raises(InputError, match=r"a\.mkv: FFmpeg cannot convert its colours"):
        picture(next(timed_frames(file))[1])
