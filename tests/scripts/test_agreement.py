from agreement import Rated, agreement
from pytest import approx


def test_each_rating_is_a_row_that_keeps_its_caption():
    """Twelve captions, so that the order of their ids as text is not that of the list."""
    words = list("abcdefghijkl")
    rated = [Rated(" ".join(words[: at + 1]), [" ".join(words)], [at, at]) for at in range(12)]
    assert agreement(rated, "paragraph", "b", [])["ROUGE-L"] == approx(100)
