import numpy as np
import pytest
from pytest import approx

from vcap_lib import InputError
from vcap_lib.bench.steps import clustered_vectors
from vcap_lib.data import CaptionedImage
from vcap_lib.retrieval import Index
from vcap_lib.retrieval.bank import Bank, write_bank_part
from vcap_lib.retrieval.retriever import random_neighbour, weighted_pool
from vcap_lib.retrieval.search import find_neighbours


def bank_of(folder, ids, vectors):
    write_bank_part(folder / "part-0.parquet", [CaptionedImage(name, (name,)) for name in ids], np.array(vectors))
    return Bank([folder])


def test_eq_9_ranks_by_cosine_and_a_small_bank_gives_fewer():
    (found,) = Index.of(np.array([[0.0, 5], [30, 40], [1, 0]])).search(np.array([[4.0, 3]]), 10)
    assert found == [(1, approx(24 / 25)), (2, approx(4 / 5)), (0, approx(3 / 5))]


def test_the_compressed_index_finds_what_the_exact_one_does():
    vectors = clustered_vectors(20_000, 1, width=64)
    found, exact = (Index.of(vectors, exact).search(vectors[:200], 10) for exact in (False, True))
    assert np.mean([len(dict(a).keys() & dict(b).keys()) for a, b in zip(found, exact, strict=True)]) > 9.5


def test_a_large_bank_s_index_is_stored_until_the_bank_changes_or_the_file_is_cut(tmp_path, monkeypatch):
    monkeypatch.setattr("vcap_lib.retrieval.search.EXACT_UP_TO", 100)
    vectors, names = clustered_vectors(2000, 1, width=16), list(map(str, range(2000)))
    bank = bank_of(tmp_path, names, vectors)

    def search(**options):
        return find_neighbours(bank, vectors[:20], ["v"] * 20, 3, **options)

    built, (file,) = search(), tmp_path.glob("index-*")
    with monkeypatch.context() as unread:
        unread.delattr(Bank, "blocks")
        assert search() == built
    file.write_bytes(file.read_bytes()[:-999])
    assert search() == built != search(centre=True)
    bank = bank_of(tmp_path, names, vectors[::-1])
    assert [hits[0][0] for hits in search()] == [1999 - hits[0][0] for hits in built]


def test_the_querys_own_video_is_never_returned(tmp_path):
    bank = bank_of(tmp_path, ["own", "own", "near", "far"], [[1, 0], [1, 0], [1, 1], [0, 1]])
    (found,) = find_neighbours(bank, np.array([[1.0, 0]]), ["own"], 2)
    assert [bank[row].id for row, _ in found] == ["near", "far"]
    chance = np.random.default_rng(0)
    assert {bank[random_neighbour(bank, "own", chance)[0]].id for _ in range(30)} == {"near", "far"}


def test_ties_are_broken_by_the_seed(tmp_path):
    bank = bank_of(tmp_path, list(map(str, range(50))), [[1] + [0] * 20] * 50)

    def rows(seed):
        return [[row for row, _ in hits] for hits in find_neighbours(bank, np.eye(21)[[0, 0]], ["a", "b"], 5, seed)]

    assert rows(0) == rows(0) != rows(1) and rows(0)[0] != rows(0)[1]


def test_vectors_of_another_width_are_refused(tmp_path):
    with pytest.raises(InputError, match="one backbone"):
        find_neighbours(bank_of(tmp_path, ["a"], [[1, 0]]), np.ones((1, 3)), ["v"], 1)


def test_centring_takes_each_bank_s_own_offset_away(tmp_path):
    for name, offset in (("pictures", [0, 0, 9, 0]), ("texts", [0, 0, 0, 9])):
        bank_of(tmp_path / name, [f"left {name}", f"right {name}"], np.add([[1, 0, 0, 0], [0, 1, 0, 0]], offset))
    bank = Bank([tmp_path / "pictures", tmp_path / "texts"])
    (found,) = find_neighbours(bank, np.array([[1.0, -1, 0, 0]]), ["v"], 2, centre=True)
    assert {bank[row].id: cosine for row, cosine in found} == approx({"left pictures": 1, "left texts": 1})


def test_an_entry_s_captions_share_its_softmax_weight(tmp_path):
    entries = [CaptionedImage("a", ("one", "both")), CaptionedImage("b", ("both",))]
    write_bank_part(tmp_path / "part-0.parquet", entries, np.eye(2))
    pool = weighted_pool(Bank([tmp_path]), [(0, 0.5), (1, 0.5 - 0.1 * np.log(4))])
    assert pool == approx({"one": 0.4, "both": 0.4 + 0.2})
