import pickle

import numpy as np
import pytest
import torch

from vcap_lib import InputError
from vcap_lib.data import Event, Video
from vcap_lib.features import import_features
from vcap_lib.features.imported import check_rows, check_widths
from vcap_lib.features.streams import Rows, StreamSettings, event_steps

VECTORS = torch.arange(6.0).reshape(3, 2)
ONE = Video("one", (Event(("x",), 0, 10),), 10)
TWO = Video("two", (Event(("x",), 0, 1), Event(("x",), 1, 10)), 10)


@pytest.mark.parametrize("name", ["all.pt", "folder"])
def test_tensors_are_imported(tmp_path, name):
    torch.save({7: VECTORS.bfloat16().requires_grad_()}, tmp_path / "all.pt")
    (tmp_path / "folder").mkdir()
    torch.save(VECTORS, tmp_path / "folder/7.pt", _use_new_zipfile_serialization=False)
    source = import_features(tmp_path / name)
    assert source("7").vectors.tolist() == VECTORS.tolist() and source("8") is None


@pytest.mark.parametrize("name", ["a.pkl", "a.pt", "a.npy", "folder"])
def test_pickles_are_refused_with_what_to_use_instead(tmp_path, name):
    content = {"a": np.ones((2, 2))}
    (tmp_path / "folder").mkdir()
    for file in ("a.pkl", "folder/a.pkl"):
        (tmp_path / file).write_bytes(pickle.dumps(content))
    torch.save(content, tmp_path / "a.pt")
    np.save(tmp_path / "a.npy", content)
    with pytest.raises(InputError, match=r"pickles are not loaded.*ID\.npy"):
        import_features(tmp_path / name)


@pytest.mark.parametrize("name", ["all.npz", "folder"])
def test_an_id_is_the_same_with_and_without_its_extension(tmp_path, name):
    arrays = {"a.mp4": [1], "b": [2], "c.1": [3], "d.mp4": [4], "d.avi": [5]}
    np.savez(tmp_path / "all.npz", **arrays)
    (tmp_path / "folder").mkdir()
    for key, array in arrays.items():
        np.save(tmp_path / f"folder/{key}.npy", array)
    source = import_features(tmp_path / name)
    assert [source(key).vectors.item() for key in ("a", "a.mp4", "b.MP4", "d.avi")] == [1, 1, 2, 5]
    assert source("c") is None and source("b.2") is None
    with pytest.raises(InputError, match="'d' could be"):
        source("d")


def test_each_event_gets_its_own_rows():
    pooled = event_steps(Rows(np.arange(6.0)[:, None]), TWO, StreamSettings(file="x", rows="events"), 10)
    assert [(steps.ravel().tolist(), middle.item()) for steps, middle in pooled] == [([0, 1, 2], 1), ([3, 4, 5], 4)]


def test_rows_that_follow_the_number_of_events_are_not_spread_over_time_unasked():
    shapes = [(ONE, 3, 5), (TWO, 6, 5)]
    with pytest.raises(InputError, match="3 rows of features for each of its events"):
        check_rows(shapes, StreamSettings(file="x"))
    for rows in ("time", "events"):
        check_rows(shapes, StreamSettings(file="x", rows=rows))
    check_rows([(TWO, 6, 5)] * 2, StreamSettings(file="x"))
    with pytest.raises(InputError, match="'two' has 2 events and 4 rows"):
        check_rows([(ONE, 3, 5), (TWO, 4, 5)], StreamSettings(file="x", rows="events"))


@pytest.mark.parametrize(("rows", "transposed"), [(512, True), (7, False)])
def test_differing_widths_are_refused(rows, transposed):
    with pytest.raises(InputError, match="width: 8 for 'one' and 9 for 'two'") as refusal:
        check_widths([(ONE, 512, 8), (TWO, rows, 9)])
    assert ("transposed" in str(refusal.value)) == transposed
