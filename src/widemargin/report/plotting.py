"""Draw a plot as inline SVG. Import Matplotlib and Jinja from here, since they are optional."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from widemargin.core.exceptions import InputError

try:
    import jinja2 as jinja2
    import matplotlib as matplotlib
    from matplotlib.axes import Axes as Axes
    from matplotlib.figure import Figure
except ImportError as error:
    raise InputError(f"Plots need {error.name}: pip install 'widemargin[plots]'") from error

BLUE = "#1f5fa8"
ORANGE = "#c8501e"
GREY = "#8a8f98"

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
class Plot:
    """An image with a title and a caption.

    Text from the user's data belongs in those and never in the image, since Matplotlib may lack
    the fonts for it.
    """

    title: str
    caption: str
    data_url: str = ""


@contextmanager
def draw(plot: Plot, xlabel: str, ylabel: str) -> Iterator[Axes]:
    """Yield axes to draw on, and then store their image in ``plot``."""
    image = io.BytesIO()
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure((4.2, 3.1), layout="constrained")
        yield figure.add_subplot(xlabel=xlabel, ylabel=ylabel)
        figure.savefig(image, format="svg", metadata={"Date": None})
    plot.data_url = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
