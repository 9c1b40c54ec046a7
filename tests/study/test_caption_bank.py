from PIL import Image
from tiny import BACKBONE, write_video

from vcap_lib.study import CaptionBank


def test_a_new_video_gets_the_captions_and_phrases_of_the_pictures_that_look_like_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    colours = {"red": (220, 20, 20), "blue": (20, 20, 220)}
    (tmp_path / "pictures").mkdir()
    for name, colour in colours.items():
        Image.new("RGB", (32, 32), colour).save(tmp_path / f"pictures/{name}.png")
    (tmp_path / "bank.txt").write_text("red.png\ta fire burns\nblue.png\ta whale swims in the sea\n")
    video = write_video(tmp_path / "new.mp4", [colours["red"]] * 12 + [colours["blue"]] * 12)
    bank = CaptionBank("bank.txt", images="pictures", backbone=BACKBONE, size=32, pool=1)
    first, second = bank.retrieve(video, [(0, 3), (3, 6)])
    assert (first.captions, second.captions) == (["a fire burns"], ["a whale swims in the sea"])
    assert [phrase.text for phrase in second.phrases] == ["whale", "sea", "swims"] and second.end == 6
