"""The chapters' two diagrams. They are outputs of cells, so they show wherever a notebook's figures do."""

import io

from IPython.display import Image
from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch

from vcap_lib.figures.style import GREY, new_figure

type Point = tuple[float, float]

_DATA, _FIXED, _TRAINED, _ABSENT = "#EEEEEE", "#FCE8C8", "#CFE6F5", "#FFFFFF"


def thesis_diagram() -> Image:
    """How one event goes through retrieval, phrases, the generator and the discriminators."""
    axes = _canvas(8.2, 3.5)
    columns = [0.75, 2.42, 4.1, 5.78, 7.45]
    top, bottom, size = 2.95, 1.35, (1.3, 0.9)
    _box(axes, (columns[0], top), size, _DATA, "Bank", "images with\ntheir captions")
    _box(axes, (columns[1], top), size, _FIXED, "Retrieval", "the images most\nlike the frame\n(chapter 3)")
    _box(axes, (columns[2], top), size, _FIXED, "Order", "their captions, by\nwhat they say\n(chapter 3)")
    _box(axes, (columns[3], top), size, _FIXED, "Phrases", "nouns and verbs of\nthe first caption\n(chapter 4)")
    _box(axes, (columns[0], bottom), size, _DATA, "Event", "a span of a video\n(chapter 1)")
    _box(axes, (columns[1], bottom), size, _FIXED, "Features", "a few vectors\n(chapter 2)")
    _box(axes, (columns[2], bottom), size, _TRAINED, "Generator", "an LSTM draws\n100 sentences\n(chapter 6)")
    _box(axes, (columns[3], bottom), size, _TRAINED, "Discriminators", "visual, language\nand pairwise\n(chapter 7)")
    _box(axes, (columns[4], bottom), size, _DATA, "Sentence", "the one that\nthey rate highest")
    for height, count in ((top, 3), (bottom, 4)):
        for at in range(count):
            _arrow(axes, (columns[at] + 0.65, height), (columns[at + 1] - 0.65, height))

    _arrow(axes, (columns[1], 1.8), (columns[1], 2.5))
    axes.text(columns[1] - 0.06, 2.15, "of the middle frame", ha="right", va="center", size=8)
    _arrow(axes, (columns[3], 2.5), (columns[3], 2.15), (columns[2], 2.15), (columns[2], 1.8))
    axes.text(columns[3] + 0.06, 2.25, "attended to at each word", va="center", size=8)
    _arrow(axes, (columns[4], 0.9), (columns[4], 0.6), (columns[2], 0.6), (columns[2], 0.9))
    _arrow(axes, (columns[3], 0.6), (columns[3], 0.9))
    axes.text(columns[3], 0.52, "the previous sentence, for the video's next event", ha="center", va="top", size=8)

    for column, colour, meaning in ((0.5, _DATA, "data"), (1.4, _FIXED, "not trained"), (2.3, _TRAINED, "trained")):
        _box(axes, (column, 0.45), (0.8, 0.26), colour, "", meaning)
    return _picture(axes, "An event's features and retrieved phrases go to the generator, and discriminators choose")


def s2vt_diagram() -> Image:
    """S2VT, unrolled over three frames and a caption of three words."""
    axes = _canvas(8.2, 3.5)
    frames = ["frame 1", "frame 2", "frame 3", "", "", "", ""]
    read = ["", "", "", "<start>", "a", "ball", "falls"]
    written = ["", "", "", "a", "ball", "falls", "<end>"]
    for step, (frame, last_word, word) in enumerate(zip(frames, read, written, strict=True)):
        x = 0.75 + 1.13 * step
        _box(axes, (x, 0.6), (0.75, 0.3), _DATA if frame else _ABSENT, "", frame or "zeros")
        _box(axes, (x, 1.25), (0.75, 0.45), _TRAINED, "", "lower\nLSTM")
        _box(axes, (x - 0.25, 1.87), (0.6, 0.28), _DATA if last_word else _ABSENT, "", last_word or "zeros")
        _box(axes, (x, 2.5), (0.75, 0.45), _TRAINED, "", "upper\nLSTM")
        _arrow(axes, (x, 0.75), (x, 1.025))
        _arrow(axes, (x + 0.2, 1.475), (x + 0.2, 2.275))
        _arrow(axes, (x - 0.2, 2.01), (x - 0.2, 2.275))
        if step:
            for height in (1.25, 2.5):
                _arrow(axes, (x - 0.755, height), (x - 0.375, height))
        if word:
            _box(axes, (x, 3.17), (0.75, 0.3), _DATA, word, "")
            _arrow(axes, (x, 2.725), (x, 3.02))
    axes.text(1.88, 0.25, "First it reads the frames,", ha="center", size=9)
    axes.text(5.83, 0.25, "and then it writes, reading its last word at each step.", ha="center", size=9)
    return _picture(axes, "S2VT: two stacked LSTMs read the frames and then write the words")


def _canvas(width: float, height: float) -> Axes:
    """Its coordinates are inches."""
    axes = new_figure(height, width).add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(0, height))
    axes.set_axis_off()
    return axes


def _box(axes: Axes, centre: Point, size: Point, colour: str, title: str, text: str) -> None:
    (x, y), (width, height) = centre, size
    corner = (x - width / 2, y - height / 2)
    axes.add_patch(FancyBboxPatch(corner, width, height, "round,pad=0,rounding_size=0.05", fc=colour, ec=GREY))
    axes.text(x, y + 0.28 if text else y, title, ha="center", va="center", size=9, weight="bold")
    axes.text(x, y - 0.12 if title else y, text, ha="center", va="center", size=8)


def _arrow(axes: Axes, *points: Point) -> None:
    """A line through the points, with a head at the last."""
    axes.plot(*zip(*points[:-1], strict=True), color=GREY, linestyle="-", linewidth=1)
    style = {"arrowstyle": "-|>", "color": GREY, "linewidth": 1, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", points[-1], points[-2], arrowprops=style)


def _picture(axes: Axes, description: str) -> Image:
    figure = axes.get_figure(root=True)
    assert figure
    file = io.BytesIO()
    figure.set_layout_engine("none")
    figure.savefig(file, format="png", dpi=200)
    return Image(file.getvalue(), width=round(110 * figure.get_figwidth()), alt=description)
