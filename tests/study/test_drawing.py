from tiny import write_study

from vcap_lib.base.files import write_text
from vcap_lib.study import Study, drawing
from vcap_lib.study.results import make_row


def test_figures_are_drawn_again_only_when_they_or_their_sources_have_changed(tmp_path, monkeypatch):
    figure = tmp_path / "run" / "figures" / "loss.png"
    calls = []
    monkeypatch.setattr(drawing, "_draw", lambda *_: calls.append(write_text(figure, "drawn")))
    file = write_study(tmp_path, videos=(8, 2, 2), run=["constant"])

    def draws(splits=("val",), settings=()):
        study = Study(file, out=tmp_path / "run", settings=list(settings))
        unit = study.unit("constant")
        calls.clear()
        drawing.draw_figures(study, [unit], [make_row(unit, unit.settings.selector, split) for split in splits])
        return bool(calls)

    assert draws() and not draws()
    figure.unlink()
    assert draws() and not draws()
    assert draws(settings=["notice=Made up"]) and draws()
    assert draws(splits=["val", "test"])
