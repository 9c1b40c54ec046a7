import av
import numpy as np
import pytest
from PIL import Image
from tiny import write_video

from vcap_lib import InputError
from vcap_lib.features.frames import picture, timed_frames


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
