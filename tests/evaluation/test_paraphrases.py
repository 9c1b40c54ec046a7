import gzip

import pytest

from vcap_lib.evaluation import java
from vcap_lib.evaluation.paraphrases import ParaphraseIndex

# A caption as it is written, its words as METEOR sees them, and their paraphrase.
CASES = [
    ("he gave up", "gave up", "quit"),
    ("the U.S.A. team", "usa team", "americans"),
    ("a.b.c.d.e.f.g.h.i.j.k.l.m.n.o.p.q.r.s.t.u.v.w. x", "abcdefghijklmnopqrstuvw x", "letters"),
    ("a well-known face", "well known", "famous"),
    ("it’s late", "it 's", "that is"),
    ("rock&roll", "&", "and"),
    ("wait...what", "... what", "pardon"),
    ("a CAFÉ crème", "café crème", "coffee"),
    ("1,000 men", "1,000", "thousand"),
    ("an extraordinarily uncharacteristic one", "extraordinarily uncharacteristic one", "oddity"),
]


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return write_table(tmp_path / "table.gz", [case[1:] for case in CASES])


def write_table(path, entries):
    path.write_bytes(gzip.compress("".join(f"0.5\n{first}\n{second}\n" for first, second in entries).encode()))
    return path


def picked(table, *texts):
    index = ParaphraseIndex(table)
    return gzip.decompress(index.table_of(index.entries_of(index.phrases_in(texts)))).decode()


def test_a_part_of_the_table_gives_the_statistics_of_the_whole_as_new_texts_arrive(table, monkeypatch):
    captions, references = [case[0] for case in CASES], [[case[2]] for case in CASES]
    monkeypatch.setattr(java, "_MOST_STARTS", 2)
    meteor = java.MeteorProcess(table)
    found = meteor.statistics(captions[:1], references[:1])
    meteor.statistics(["other words"], [["need no other start"]])
    assert meteor._starts == 1
    found += meteor.statistics(captions[1:-1], references[1:-1])
    assert str(table) not in meteor._process.args
    found += meteor.statistics(captions[-1:], references[-1:])
    assert str(table) in meteor._process.args
    assert found == meteor.statistics(captions, references)
    assert all(sum(row[16:20]) for row in found)  # each has a match by paraphrase
    meteor.close()


def test_an_entry_needs_both_its_phrases(table):
    assert picked(table, "he gave it up", "quit", "well known") == ""
    assert picked(table, "famous well known", "he gave up", "quit") == "0\ngave up\nquit\n0\nwell known\nfamous\n"


def test_another_table_gets_another_index(table):
    assert picked(table, "big large") == ""
    assert picked(write_table(table, [("big", "large")]), "big large") == "0\nbig\nlarge\n"
