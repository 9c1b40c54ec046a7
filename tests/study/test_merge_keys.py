import pytest

from vcap_lib import InputError
from vcap_lib.study.loading import read_study


def test_merge_keys_work_until_they_explode(tmp_path):
    lines = ["a0: &a0 {k: 1, j: 1}"] + [f"a{n + 1}: &a{n + 1} {{k: 2, <<: [{f'*a{n},' * 9}]}}" for n in range(12)]
    (path := tmp_path / "study.yaml").write_text("\n".join(lines[:3]))
    assert read_study(path)["a2"] == {"k": 2, "j": 1}
    path.write_text("\n".join(lines))
    with pytest.raises(InputError, match="merge keys"):
        read_study(path)
