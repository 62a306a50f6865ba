"""A figure of means and intervals at the size at which a paper prints it. Markers tell the series apart in grey too."""

import io
import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gr_runner.plotting.charts import wrapped
from gr_runner.plotting.colours import colour
from gr_runner.plotting.drawing import choose_fonts, new_figure, styled

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Points = dict[str, dict[str, Sequence[float]]]
"""By tick and then by series, a value and the ends of its interval."""

# Sizes are in inches.
_WIDTHS = {"column": 3.15, "page": 6.45}  # These fit a two-column `article`. Conferences' styles are a little wider.
_PANEL_HEIGHT, _LINE_HEIGHT, _LETTER_WIDTH, _AXIS_WIDTH, _MARKER_WIDTH = 1.75, 0.16, 0.068, 0.4, 0.075
_NARROWEST_PLOT, _LEGEND_HANDLE = 1.1, 0.55
_LETTERS_IN_SLANTED_LINE = 22
_DARKENING = 0.8  # Orange and pink would be faint in grey print.
_MARKERS, _LINE_STYLES = "os^DPvX<>ph", ("-", ":", "-.")
_SETTINGS = {"font.size": 8, "axes.titlesize": 8, "lines.linewidth": 0.9, "lines.markersize": 4, "grid.color": "0.9"}


class PaperFigure(NamedTuple):
    panels: dict[tuple[str, str], Points]
    """By title and label of the vertical axis."""
    series: list[str]
    ceilings: set[str]
    """The series that are drawn black and dashed."""
    x_label: str
    is_joined: bool
    """Whether the ticks are levels of a quantity, so that lines join them."""


@styled(_SETTINGS)
def draw(content: PaperFigure, width: str | None, has_formulas: bool) -> tuple[bytes, bytes]:
    """The PDF and PNG files. Without a `width`, the figure takes a column if one holds its panels in two rows."""
    from matplotlib.lines import Line2D

    def text(label: str, inches: float) -> str:
        if has_formulas and _is_mathtext(label):
            return label
        # The space lets a line break after an underscore.
        return wrapped(label.replace("_", "_ "), int(inches / _LETTER_WIDTH)).replace("_ ", "_")

    count, most_ticks = len(content.panels), max(map(len, content.panels.values()))
    tick_width = 4 * _LETTER_WIDTH if content.is_joined else (len(content.series) + 1) * _MARKER_WIDTH
    needed = max(most_ticks * tick_width, _NARROWEST_PLOT) + _AXIS_WIDTH
    inches = _WIDTHS[width or ("column" if count <= 2 * (_WIDTHS["column"] // needed) else "page")]
    rows = math.ceil(count / max(1, inches // needed))
    columns = math.ceil(count / rows)
    plot_width = inches / columns - _AXIS_WIDTH
    labels = [text(name, _WIDTHS["column"] - _LEGEND_HANDLE) for name in content.series]
    longest = max(len(line) for label in labels for line in label.split("\n"))
    legend_columns = min(len(labels), max(1, int(inches / (longest * _LETTER_WIDTH + _LEGEND_HANDLE))))

    figure = new_figure(1, 1)
    styles = {name: _style(number, name in content.ceilings, content) for number, name in enumerate(content.series)}
    by_quantity: dict[str, Axes] = {}
    for number, ((title, y_label), points) in enumerate(content.panels.items()):
        axes = figure.add_subplot(rows, columns, number + 1, sharey=by_quantity.get(y_label))
        if by_quantity.setdefault(y_label, axes) is axes or number % columns == 0:
            axes.set_ylabel(text(y_label, _PANEL_HEIGHT))
        _draw_points(axes, points, styles, spread=0.3 if content.is_joined else 0.75)
        room = plot_width / len(points)
        if any(len(word) * _LETTER_WIDTH > room for tick in points for word in re.split("[ _]", tick)):
            ticks = [text(tick, _LETTERS_IN_SLANTED_LINE * _LETTER_WIDTH) for tick in points]
            axes.set_xticks(range(len(points)), ticks, rotation=40, ha="right", rotation_mode="anchor")
        else:
            axes.set_xticks(range(len(points)), [text(tick, room) for tick in points])
        axes.set_title(text(title, plot_width))
        axes.set_xlabel(text(content.x_label, plot_width) if number + columns >= count else "")
    handles = [Line2D([], [], **style) for style in styles.values()]
    legend = figure.legend(handles, labels, loc="outside lower center", ncols=legend_columns, columnspacing=1.2)
    choose_fonts(figure)

    # The labels get room beyond that of the plots, however long they are.
    around = max((each.get_tightbbox() or each.bbox).height - each.bbox.height for each in figure.axes) / figure.dpi
    height = rows * (_PANEL_HEIGHT - _LINE_HEIGHT + around) + legend.get_window_extent().height / figure.dpi
    figure.set_size_inches(inches, height + _LINE_HEIGHT)
    figure.set_layout_engine("constrained")
    pdf, png = io.BytesIO(), io.BytesIO()
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    figure.savefig(png, format="png", dpi=300)
    return pdf.getvalue(), png.getvalue()


def _style(number: int, is_ceiling: bool, content: PaperFigure) -> dict[str, Any]:
    ink = tuple(_DARKENING * part for part in colour(number))
    marker, line = _MARKERS[number % len(_MARKERS)], _LINE_STYLES[number % len(_LINE_STYLES)]
    if is_ceiling:
        ink, marker, line = (0, 0, 0), "*", "--"
    fill = "white" if number % 2 and not is_ceiling else ink
    return {"color": ink, "marker": marker, "markerfacecolor": fill, "linestyle": line if content.is_joined else ""}


def _draw_points(axes: "Axes", points: Points, styles: dict[str, dict[str, Any]], spread: float) -> None:
    """The series stand side by side at each tick, over the share `spread` of the distance between ticks."""
    for number, (name, style) in enumerate(styles.items()):
        x = np.arange(len(points)) + spread * ((number + 0.5) / len(styles) - 0.5)
        values, lows, highs = np.array([its.get(name, [math.nan] * 3) for its in points.values()]).T
        axes.vlines(x, lows, highs, color=style["color"], linewidth=0.7)
        axes.plot(x, values, **style)
    axes.set_xlim(-0.5, len(points) - 0.5)
    axes.grid(axis="y")
    axes.set_axisbelow(True)


def _is_mathtext(label: str) -> bool:
    """Whether the label has a formula that matplotlib can draw. matplotlib knows none of a user's own commands."""
    from matplotlib.mathtext import MathTextParser

    try:
        return "$" in label and bool(MathTextParser("path").parse(label))
    except ValueError:
        return False
