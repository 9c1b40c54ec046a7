from agreement import Rated, agreement, with_rows
from pytest import approx


def test_each_rating_is_a_row_that_keeps_its_caption():
    """Twelve captions, so that the order of their ids as text is not that of the list."""
    words = list("abcdefghijkl")
    rated = [Rated(" ".join(words[: at + 1]), [" ".join(words)], [at, at]) for at in range(12)]
    assert agreement(rated, "paragraph", "b", [])["ROUGE-L"] == approx(100)


def test_fact_p_is_scored_from_a_paragraph_s_sentences():
    """A statement that a reference makes word for word needs no judge, and neither does an empty caption."""
    true = ["a dog runs", "a cat sits"]
    rated = [Rated(" ".join(own), [" ".join(true)], [len(own)], "v", [own, true]) for own in ([], true[::-1])]
    assert agreement(rated, "paragraph", "b", ["Fact-P"])["Fact-P"] == approx(100)


def test_rows_that_were_not_measured_stay():
    page = "| A | 0 |\n<!-- agreement -->\n| A | 1 |\n| B | 2 |\n<!-- end -->"
    assert with_rows(page, {"A": "| A | 3 |"}) == page.replace("| 1 |", "| 3 |")
