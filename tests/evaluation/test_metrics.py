from pytest import approx

from vcap_lib.evaluation import score_captions

TRUE = {"a": "a man plays the guitar", "b": "two dogs chase some ball"}


def test_each_video_has_its_scores_on_the_scale_of_the_tables():
    result = score_captions({"a": TRUE["a"], "b": "nothing here"}, TRUE, protocol="paragraph", meteor=False)
    videos = result.per_video()
    assert list(videos) == ["video", *(name for name in result.scores if name != "Vocabulary")]
    assert videos["video"].tolist() == ["a", "b"] and videos["Length"].tolist() == [5, 2]
    assert videos["CIDEr-D"].tolist() == approx([1000, 0]) and videos["BLEU-4"].tolist() == approx([100, 0], abs=1e-4)
