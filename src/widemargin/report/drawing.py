"""The one door to Matplotlib, which is an optional dependency."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from widemargin.core.exceptions import InputError

try:
    import jinja2 as jinja2
    import matplotlib as matplotlib
    from matplotlib.figure import Figure
except ImportError as error:
    raise InputError(f"Pictures need {error.name}: pip install 'widemargin[plots]'") from error

INK, ACCENT, FAINT = "#1f5fa8", "#c8501e", "#8a8f98"

_STYLE = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "path",
    "svg.hashsalt": "widemargin",  # so that the same data give the same page
    "text.usetex": False,
}


@dataclass
class Picture:
    """Users' words go in the caption, where the browser has the fonts, and never in the plot."""

    title: str
    caption: str
    address: str = ""


@contextmanager
def drawing(picture: Picture, x: str, y: str) -> Iterator[Any]:
    """Yield axes, and then give the picture their image as a data address."""
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure((4.2, 3.1), layout="constrained")
        yield figure.add_subplot(xlabel=x, ylabel=y)
        figure.savefig(image := io.BytesIO(), format="svg", metadata={"Date": None})
    picture.address = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
