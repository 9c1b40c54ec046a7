"""The files that `vcap score` and `vcap compare` write replace only their own."""

import json

import pytest


@pytest.mark.parametrize("option", ["--per-video", "--latex", "--html"])
def test_an_output_is_written_again_until_it_is_edited(vcap, tmp_path, option):
    captions = tmp_path / "captions.json"
    captions.write_text(json.dumps({"a": ["a dog runs"], "b": ["a cat sleeps"]}))
    output = tmp_path / "output"
    command = ["score", captions] if option == "--per-video" else ["compare", captions, captions]
    command += ["--references", captions, "--protocol", "paragraph", option, output]
    assert vcap(*command)[0] == vcap(*command)[0] == 0

    output.write_text("my notes")
    status, _, err = vcap(*command)
    assert status == 2 and "edited" in err and output.read_text() == "my notes"
