import json

import pytest
from pytest import approx

CAPTIONS = {"a": "a man plays the guitar", "b": "a dog chases the ball", "c": "two women cook some rice"}


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    splits = [{"video_id": name, "split": "train" if name == "c" else "test"} for name in CAPTIONS]
    contents = {
        "references.json": {
            "videos": splits,
            "sentences": [{"video_id": k, "caption": v} for k, v in CAPTIONS.items()],
        },
        "coco.json": [{"image_id": name, "caption": text} for name, text in CAPTIONS.items()],
        "submission.json": {"results": {"a": [{"sentence": CAPTIONS["a"]}], "b": [{"sentence": "nothing here"}]}},
        "broken.json": [{"image_id": "a", "caption": "fine"}, {"image_id": "b", "caption": ["a dog", 3]}],
        "strangers.json": [{"image_id": "z", "caption": "fine"}],
    }
    for name, content in contents.items():
        (tmp_path / name).write_text(json.dumps(content))
    (tmp_path / "ids.txt").write_bytes(b"\xef\xbb\xbfa\r\nb\r\n\r\n")
    return "--references", "references.json", "--protocol", "sentence"


@pytest.mark.parametrize("narrowing", [("--split", "test"), ("--ids", "ids.txt")])
def test_json_holds_scores_intervals_coverage_and_signature(vcap, files, narrowing):
    status, out, _ = vcap("score", "coco.json", *files, *narrowing, "--json")
    report = json.loads(out)
    assert status == 0 and list(report) == ["scores", "intervals", "coverage", "signature"]
    assert [report["scores"][name] for name in ("BLEU-4", "METEOR", "Length")] == approx([100, 100, 5])
    assert report["coverage"]["predictions_without_reference"] == 1 and "videos:2" in report["signature"]


def test_compare_gives_b_minus_a(vcap, files):
    arguments = "compare", "coco.json", "submission.json", *files, "--split", "test"
    report = json.loads(vcap(*arguments, "--json")[1])
    assert report["differences"]["ROUGE-L"] == approx(-50) and report["intervals"]["ROUGE-L"] == approx([-100, 0])
    assert "-50.00" in vcap(*arguments)[1]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["coco.json"], ["references.json", "--split"]),
        (["coco.json", "--split", "tset"], ["Did you mean 'test'"]),
        (["broken.json", "--split", "test"], ["broken.json", "id 'b'"]),
        (["strangers.json", "--split", "test"], ["strangers.json", "Predicted: z"]),
        (["absent.json", "--split", "test"], ["absent.json: no such file"]),
    ],
)
def test_bad_input_exits_with_2_and_one_message(vcap, files, arguments, words):
    status, out, error = vcap("score", *arguments, *files)
    assert (status, out, error.count("\n")) == (2, "", 1) and all(word in error for word in words)


@pytest.mark.parametrize("name", ["scn_msvd_test.txt", "mart_ae_test.json", "vltint_ae_test.json", "mdvc_val_1.json"])
def test_published_outputs_get_their_reference_scores(vcap, real_data, name):
    case = json.loads((real_data / "oracle/expected.json").read_text())[name]
    options = [each for file in case["references"] for each in ("--references", real_data / file)]
    options += ["--ids", real_data / case["ids"]] if "ids" in case else []
    _, out, _ = vcap("score", real_data / "oracle" / name, *options, "--protocol", case["protocol"], "--json")
    scores = json.loads(out)["scores"]
    for expected, tolerance in ((case["scores"], case["tolerance"]), (case.get("diversity", {}), 1e-4)):
        assert {metric: scores[metric] for metric in expected} == approx(expected, abs=tolerance)


@pytest.mark.parametrize("command", [["score", "coco.json"], ["compare", "coco.json", "coco.json"]])
def test_a_split_that_the_references_lack_is_refused(vcap, files, tmp_path, command):
    (tmp_path / "references.json").write_text(json.dumps(CAPTIONS))
    status, _, error = vcap(*command, *files, "--split", "test")
    assert status == 2 and "no split 'test'" in error


def test_a_file_that_is_not_unicode_is_refused_until_its_encoding_is_named(vcap, files, tmp_path):
    (tmp_path / "references.json").write_bytes("video;caption\na;güneş doğdu\n".encode("cp1254"))
    (tmp_path / "coco.json").write_bytes("a\tgüneş doğdu\n".encode())
    status, _, error = vcap("score", "coco.json", *files)
    assert status == 2 and "references.json: line 2" in error and "--encoding cp1252" in error
    _, out, _ = vcap("score", "coco.json", *files, "--encoding", "cp1254", "--json")
    assert json.loads(out)["scores"]["ROUGE-L"] == approx(100)
