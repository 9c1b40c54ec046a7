import csv

import pandas as pd

from vcap_lib.base.spreadsheets import write_csv


def test_formulas_stay_text_and_real_ids_and_numbers_stay_as_they_are(tmp_path):
    formulas = ["=1+1", "+1", "-A1", "@SUM(1)", " =1", "-2+3+cmd|' /C calc'!A0", "-4wsuPCjDBc(1)"]
    ids = ["-4wsuPCjDBc_5_15", "v_-A6e83tl4Y8", "a,=b"]
    write_csv(tmp_path / "out.csv", pd.DataFrame({"video": formulas + ids, "=score": -1.5}))
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["video", "'=score"]
    assert rows == [[name, "-1.5"] for name in [*(f"'{each}" for each in formulas), *ids]]
