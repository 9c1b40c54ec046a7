"""One look for all figures: a page's width, colours for colour-blind readers, and lines for grey print."""

from pathlib import Path
from textwrap import fill

from cycler import cycler
from matplotlib.figure import Figure

from vcap_lib.base.files import replacing

PAGE_WIDTH = 6.5  # inches
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#000000"]  # of Okabe and Ito's palette
LINES = ["-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2))]
HEAT = "cividis"
GREY = "#555555"


def use_style() -> None:
    """Make the style matplotlib's default, for your own plots as well."""
    import seaborn as sns  # it takes a second, and a run whose figures are current draws none

    settings = {
        "axes.prop_cycle": cycler(color=COLOURS, linestyle=LINES),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "figure.figsize": (PAGE_WIDTH, 2.6),
        "figure.constrained_layout.use": True,
        "figure.dpi": 110,
        "legend.frameon": False,
        "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    }
    sns.set_theme("paper", "ticks", font="DejaVu Sans", font_scale=0.9, rc=settings)


def new_figure(height: float = 2.6, width: float = PAGE_WIDTH) -> Figure:
    use_style()
    return Figure(figsize=(width, height))


def wrapped(text: str, inches: float, max_lines: int = 6) -> str:
    """Broken into lines that fit the width at 7 points."""
    return fill(text, max(8, int(17 * inches)), max_lines=max_lines, placeholder=" …")


def save_figure(figure: Figure, path: str | Path, notice: str = "") -> Path:
    """Write `path`.pdf and `path`.png, with `notice` under the figure. Returns the PNG."""
    stamp = figure.text(1, 0, notice, ha="right", va="top", size=6.5, color=GREY, style="italic", parse_math=False)
    stamp.set_visible(bool(notice))
    for suffix in ("pdf", "png"):
        with replacing(Path(f"{path}.{suffix}")) as scratch:
            # Without a date, an unchanged figure is an unchanged file in version control.
            figure.savefig(scratch, dpi=200, bbox_inches="tight", pad_inches=0.05, metadata={"CreationDate": None})
    stamp.remove()
    return Path(f"{path}.png")
