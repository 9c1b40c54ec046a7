import json
import re

from vcap_lib.report.chapters import write_chapter_pages


def write(folder, name, *cells, status="completed"):
    listed = [
        {"cell_type": "markdown", "source": cell}
        if isinstance(cell, str)
        else {"cell_type": "code", "source": "a < b", "outputs": cell}
        for cell in cells
    ]
    content = {"cells": [cell | {"metadata": {"papermill": {"status": status}}} for cell in listed]}
    (folder / f"{name}.ipynb").write_text(json.dumps(content))


def test_pages_link_to_the_report_and_to_those_chapters_that_ran_to_their_end(tmp_path):
    write(tmp_path, "01_a", "# 1. One\n\n[three](03_c.ipynb), [two](02_b.ipynb), [manual](../docs/data.md)")
    write(tmp_path, "02_b", "# 2. Two", status="failed")
    write(tmp_path, "03_c", "# 3. Three")
    (tmp_path / "04_d.ipynb").write_text('{"cells": [')
    write_chapter_pages(tmp_path)
    assert sorted(file.stem for file in tmp_path.glob("*.html")) == ["01_a", "03_c"]
    first, third = ((tmp_path / f"{name}.html").read_text() for name in ("01_a", "03_c"))
    assert set(re.findall(r'href="([^"]+)"', first)) == {"../index.html", "03_c.html"}
    assert '<a href="03_c.html">three</a>, two, manual' in first and 'rel="prev" href="01_a.html">‹ 1. One' in third


def test_equations_become_mathml_and_printed_text_stays_text(tmp_path):
    printed = [{"output_type": "stream", "name": "stdout", "text": ["<script>costs $1 or $2\n"]}]
    write(tmp_path, "01_a", "Take $x_t$:\n\n$$\\frac{a}{b}\n+ c$$\n\n- and $y$ with `$HOME`", printed)
    write_chapter_pages(tmp_path)
    page = (tmp_path / "01_a.html").read_text()
    assert re.findall(r'<math [^>]*display="(\w+)"', page) == ["inline", "block", "inline"] and "<mfrac>" in page
    assert "&lt;script&gt;costs $1 or $2" in page and "<script" not in page and "<code>$HOME</code>" in page
