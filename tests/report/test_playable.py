from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image
from tiny import write_video

from vcap_lib import InputError
from vcap_lib.data import Event, Video
from vcap_lib.features.frames import picture, timed_frames
from vcap_lib.report.media import find_files, playable, screens

CLIP = Video("clip", (Event(("a dog runs",)),))


def film(file):
    return np.array([(time, frame.end, np.mean(picture(frame)) / 100) for time, frame in timed_frames(file)])


def test_only_what_a_browser_cannot_play_is_copied_and_again_only_once_it_changes(tmp_path):
    fine = write_video(tmp_path / "fine.mp4", [0, 100], codec="h264")
    assert playable(fine, tmp_path / "out") == fine and not (tmp_path / "out").exists()
    copy = playable(old := write_video(tmp_path / "old.mp4", [0, 100]), tmp_path / "out")
    made = copy.stat().st_ino
    assert copy != old and playable(old, tmp_path / "out").stat().st_ino == made
    assert len(film(playable(write_video(old, [0, 100, 200]), tmp_path / "out"))) == 3


def test_a_copy_keeps_uneven_times_and_a_sound_that_starts_late(tmp_path):
    with av.open(str(file := tmp_path / "odd.mkv"), "w") as container:
        track = container.add_stream("ffv1", rate=10, width=33, height=25)
        sound = container.add_stream("pcm_s16le", rate=8000, layout="mono")
        for tick, shade in [(50, 0), (51, 60), (65, 120), (66, 180), (80, 240)]:  # the clock starts at 5 s
            frame = av.VideoFrame.from_image(Image.new("RGB", (33, 25), (shade,) * 3))
            frame.pts, frame.time_base = tick, Fraction(1, 10)
            container.mux(track.encode(frame))
        tone = av.AudioFrame.from_ndarray((9000 * np.sin(np.arange(8000) / 3)).astype("int16")[None], "s16", "mono")
        tone.sample_rate, tone.pts, tone.time_base = 8000, 6 * 8000, Fraction(1, 8000)
        container.mux([*sound.encode(tone), *sound.encode(), *track.encode()])
    copy = playable(file, tmp_path)
    assert film(copy) == pytest.approx(film(file), abs=0.04) and film(copy)[2, 0] == pytest.approx(1.5)
    with av.open(str(copy)) as container:
        loud = [frame.time for frame in container.decode(audio=0) if np.abs(frame.to_ndarray()).max() > 0.1]
    assert (loud[0], loud[-1]) == pytest.approx((1, 2), abs=0.06)


def test_a_copy_that_fails_is_named_and_leaves_stills(tmp_path, monkeypatch, capsys):
    def fail(file, target, rate):
        target.write(b"half")
        raise InputError("no encoder")

    monkeypatch.setattr("vcap_lib.report.playable.write_playable", fail)
    shown = screens([CLIP], {"clip": write_video(tmp_path / "a.avi", [0, 80, 160, 240])}, out := tmp_path / "out")
    shades = [np.mean(Image.open(out / still)) for still in shown["clip"]["stills"]]
    assert shades == pytest.approx([0, 80, 160, 240], abs=4)
    assert "a.avi" in capsys.readouterr().err and {file.suffix for file in out.rglob("*.*")} == {".jpg"}


@pytest.mark.parametrize("name", ["broken.mp4", "gone.mp4"])
def test_a_file_that_cannot_be_read_is_named_and_shows_nothing(tmp_path, capsys, name):
    (tmp_path / "broken.mp4").write_text("not a video")
    assert screens([CLIP], {"clip": tmp_path / name}, tmp_path) == {"clip": {}} and name in capsys.readouterr().err


@pytest.mark.parametrize(("shades", "expected"), [([50, 200], [50, 200]), ([0, 60, 120, 180, 240], [180, 240])])
def test_a_folder_has_a_frame_for_each_event_or_fills_the_video(tmp_path, shades, expected):
    (folder := tmp_path / "frames/v").mkdir(parents=True)
    for number, shade in enumerate(shades):
        Image.new("RGB", (8, 8), (shade,) * 3).save(folder / f"{number}.png")
    video = Video("v", (Event(("a",), 60, 80), Event(("b",), 80, 100)), 100)
    stills = screens([video], find_files(["v"], folder.parent), tmp_path)["v"]["stills"]
    assert [np.mean(Image.open(tmp_path / still)) for still in stills] == pytest.approx(expected, abs=2)


def test_numbers_find_their_files_and_a_wrong_folder_is_refused(tmp_path):
    (file := tmp_path / "video7.mp4").touch()
    assert find_files(["7", "8"], tmp_path) == {"7": file}
    with pytest.raises(InputError, match="no video or folder of frames for any id, such as dog"):
        find_files(["dog"], tmp_path)


@pytest.mark.parametrize("place", [".", "videos"])
def test_msvd_s_ids_find_their_files_through_its_list_of_names(tmp_path, place):
    files = [write_video(tmp_path / f"videos/{name}.avi", [0]) for name in ("-4wsu_5_15", "abc_1_2")]
    (tmp_path / place / "youtube_mapping.txt").write_text("-4wsu_5_15 vid1\nabc_1_2 vid2\ngone_1_2 vid3\n")
    assert find_files(["vid1", "vid2", "vid3"], tmp_path / "videos") == {"vid1": files[0], "vid2": files[1]}
