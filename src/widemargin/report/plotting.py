"""Draw a plot as inline SVG. Import Matplotlib and Jinja from here, since they are optional."""

import base64
import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from widemargin.core.exceptions import InputError

try:
    import jinja2 as jinja2
    import matplotlib as matplotlib
    from matplotlib.axes import Axes as Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure
except ImportError as error:
    raise InputError(f"Plots need {error.name}: pip install 'widemargin[plots]'") from error

BLUE = "#1f5fa8"
ORANGE = "#c8501e"
GREY = "#8a8f98"

_MAX_LOG_TICKS = 6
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


def label_log_axis(axis: Axis, low: float, high: float, smallest: float = 0.0) -> None:
    """Put a few round numbers, written plainly, on a logarithmic axis.

    An axis that crosses or touches 0 needs the ``smallest`` magnitude to mark beside it.
    """
    exponents = range(
        math.floor(math.log10(smallest or low)), math.ceil(math.log10(max(-low, high))) + 1
    )
    ticks: list[float] = []
    for factors in ((1, 2, 5), (1, 3), (1,)):
        sizes = [factor * 10.0**exponent for exponent in exponents for factor in factors]
        ticks = [t for t in (*(-size for size in sizes[::-1]), 0, *sizes) if low <= t <= high]
        if len(ticks) <= _MAX_LOG_TICKS:
            break
    ticks = ticks[:: 1 + len(ticks) // (_MAX_LOG_TICKS + 2)]
    axis.set_ticks(ticks, [f"{tick:,.8g}" for tick in ticks])
    axis.set_ticks([], minor=True)
