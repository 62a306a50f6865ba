"""Charts of estimates with intervals, for reports. Each panel is narrow enough for a phone. Sizes are in pixels."""

import io
import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gr_runner.plotting.drawing import SMALL, add_panel, choose_fonts, literal, new_figure, place, styled
from gr_runner.plotting.fonts import legible
from gr_runner.tools.console import with_interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.transforms import Bbox

GREY = "#5b6573"

_PANEL_WIDTH, _PLOT_HEIGHT, _LINE_HEIGHT = 350, 150, 15
_LETTERS_A_LINE = 45
_MOST_COLUMNS, _PAGE_HEIGHT = 2, 900  # The text of a paper's page is at most 7 by 9 inches.
_MOST_DOTS = 20
_GRID_COLOUR = "#dfe3e8"
_SETTINGS = {
    "font.size": SMALL,
    "axes.edgecolor": _GRID_COLOUR,
    "axes.labelcolor": GREY,
    "axes.axisbelow": True,
    "grid.color": _GRID_COLOUR,
    "xtick.labelcolor": GREY,
    "ytick.labelcolor": GREY,
    "xtick.bottom": False,
    "ytick.left": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "gr_runner",  # With this and without a date, equal charts give equal files.
}


class Series(NamedTuple):
    """The look of a curve, and its entry in the legend."""

    label: str
    colour: str
    dashes: tuple[float, ...] = ()


class Curve(NamedTuple):
    series: Series
    points: Sequence[tuple[float, float, float, float]]
    """Each has x, y and the ends of y's interval, which are NaN if it has none."""


class CurvePanel(NamedTuple):
    """Curves with bands. The vertical axis covers at least the finite ends of `y_range`."""

    title: str
    x_label: str
    y_label: str
    curves: Sequence[Curve]
    y_range: tuple[float, float]
    x_notes: Sequence[tuple[float, str]] = ()
    """Places on the horizontal axis, in rising order, each with a text to show below its number."""

    @property
    def description(self) -> str:
        return f"{self.title}: {self.y_label} by {self.x_label}".removeprefix(": ")

    @property
    def height(self) -> float:
        return _height(wrapped(self.title)) + _height(wrapped(self.y_label)) + _PLOT_HEIGHT + self._foot + 16

    @property
    def _foot(self) -> float:
        return 46 + _LINE_HEIGHT * bool(self.x_notes)

    def draw(self, figure: "Figure", left: float, top: float) -> "Axes":
        plot_top = top + self.height - self._foot - _PLOT_HEIGHT
        axes = add_panel(figure, left + 60, plot_top, _PANEL_WIDTH - 80, _PLOT_HEIGHT)
        for text, ink, below in ((self.title, "black", 0), (self.y_label, GREY, _height(wrapped(self.title)))):
            corner = place(figure, left + 6, top + 6 + below)
            axes.text(*corner, wrapped(text), color=ink, va="top", transform=figure.transFigure)
        for (_, colour, dashes), points in self.curves:
            x, y, low, high = np.array(points).T
            if np.isfinite(low).any():  # The outline makes a bar of a band that has only one point.
                axes.fill_between(x, low, high, color=colour, alpha=0.13, linewidth=5 if len(x) == 1 else 0)
            if dashes and len(x) == 1:
                axes.axhline(y[0], color=colour, dashes=dashes, linewidth=0.9)
            elif dashes:
                axes.plot(x, y, color=colour, dashes=dashes, linewidth=0.9, zorder=1.5)
            else:
                axes.plot(x, y, color=colour, marker="o" if len(x) <= _MOST_DOTS else "", markersize=3.5)
        axes.update_datalim([(0, end) for end in self.y_range], updatex=False)
        axes.autoscale_view()
        axes.grid(axis="y")
        _label_axes(axes, self.x_label)
        if self.x_notes:
            self._label_with_notes(axes)
        return axes

    def _label_with_notes(self, axes: "Axes") -> None:
        """A place is skipped if its text would touch the one before."""
        ticks: dict[float, str] = {}
        letters = max(5, *(len(note) + 1 for _, note in self.x_notes))
        least_gap = float(np.ptp(axes.get_xlim())) * letters / _LETTERS_A_LINE
        for x, note in self.x_notes:
            if not ticks or x - max(ticks) >= least_gap:
                ticks[x] = f"{x:.3g}\n{note}"
        axes.set_xticks(list(ticks), list(ticks.values()))


class IntervalPanel(NamedTuple):
    """A row for each estimate. Its label is above its bar, so that the label can be as wide as the panel."""

    x_label: str
    rows: Sequence[tuple[Series, Sequence[float]]]
    """Each has a value, and the ends of its interval. The value of a dashed series is marked in every row."""
    marks_zero: bool = False

    @property
    def description(self) -> str:
        return f"{self.x_label}, with 95% intervals"

    @property
    def height(self) -> float:
        return sum(_height(label) + 18 for label in self._labels()) + _height(wrapped(self.x_label)) + 38

    def draw(self, figure: "Figure", left: float, top: float) -> "Axes":
        bars = np.cumsum([_height(label) + 18 for label in self._labels()]) - 9
        axes = add_panel(figure, left + 20, top + 4, _PANEL_WIDTH - 40, bars[-1] + 9)
        beside = axes.get_yaxis_transform()
        for (_, estimate), label, y in zip(self.rows, self._labels(), bars, strict=True):
            axes.text(-0.04, y - 7, label, va="bottom", transform=beside)
            axes.text(1.04, y - 7, with_interval(*estimate[:3]), color=GREY, ha="right", va="bottom", transform=beside)
        values, lows, highs = np.array([estimate[:3] for _, estimate in self.rows]).T
        colours = [series.colour for series, _ in self.rows]
        axes.hlines(bars, 0, 1, color=_GRID_COLOUR, linewidth=0.8, transform=beside)
        axes.hlines(bars, lows, highs, colors=colours, linewidth=2.2)
        axes.scatter(values, bars, s=36, color=colours, zorder=3)
        for series, estimate in (row for row in self.rows if row[0].dashes):
            axes.vlines(np.full(len(bars), estimate[0]), bars - 7, bars + 7, color=series.colour, linewidth=1)
        if self.marks_zero:
            axes.vlines(np.zeros(len(bars)), bars - 7, bars + 7, color=GREY, linewidth=1)
        axes.set_ylim(bars[-1] + 9, 0)
        axes.yaxis.set_visible(False)
        axes.spines["left"].set_visible(False)
        _label_axes(axes, self.x_label)
        return axes

    def _labels(self) -> list[str]:
        """Each is wrapped to the room that the row's numbers leave."""
        return [
            wrapped(series.label, _LETTERS_A_LINE - len(with_interval(*estimate[:3]))) for series, estimate in self.rows
        ]


class Chart(NamedTuple):
    panels: Sequence[CurvePanel | IntervalPanel]
    legend: Sequence[Series]
    caption: str


class ChartFiles(NamedTuple):
    pdf: bytes
    png: bytes
    panel_svgs: list[bytes]
    """One for each panel and without the legend, so that a web page can arrange the panels to fit its width."""


@styled(_SETTINGS)
def render(chart: Chart) -> ChartFiles:
    """Draw the panels in rows, above the legend. The PDF has as many pages as that takes, each with the legend."""
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.lines import Line2D
    from matplotlib.transforms import Bbox

    rows = math.ceil(len(chart.panels) / _MOST_COLUMNS)
    columns, row_height = math.ceil(len(chart.panels) / rows), max(panel.height for panel in chart.panels)
    figure = new_figure(columns * _PANEL_WIDTH, rows * row_height)
    boxes: dict[Axes, Bbox] = {}
    for index, panel in enumerate(chart.panels):
        left, bottom = index % columns * _PANEL_WIDTH, (index // columns + 1) * row_height
        box = Bbox.from_bounds(left, rows * row_height - bottom, _PANEL_WIDTH, panel.height)
        boxes[panel.draw(figure, left, bottom - panel.height)] = box
    first_with_label: dict[str, Axes] = {}
    for panel, axes in zip(chart.panels, boxes, strict=True):
        if isinstance(panel, IntervalPanel) and first_with_label.setdefault(panel.x_label, axes) is not axes:
            axes.sharex(first_with_label[panel.x_label])  # These rows continue those of that panel.
            axes.autoscale(axis="x")
    lines = [Line2D([], [], color=each.colour, dashes=each.dashes) for each in chart.legend]
    labels = [wrapped(each.label, _LETTERS_A_LINE - 8) for each in chart.legend]
    legend = figure.legend(lines, labels, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns)
    choose_fonts(figure)

    whole = Bbox.union([figure.bbox, legend.get_window_extent()])
    png = _saved(figure, whole, format="png", dpi=130, pil_kwargs={"compress_level": 3})

    def show_only(shown: Sequence["Axes"]) -> "Bbox":
        for axes in boxes:
            axes.set_visible(axes in shown)
        return Bbox.union([boxes[axes] for axes in shown])

    pdf, legend_height = io.BytesIO(), -whole.y0
    per_page = columns * max(1, int((_PAGE_HEIGHT - legend_height) // row_height))
    with PdfPages(pdf, metadata={"CreationDate": None}) as pages:
        for first in range(0, len(boxes), per_page):
            body = show_only(list(boxes)[first : first + per_page])
            legend.set_bbox_to_anchor((0.5, body.y0 / figure.bbox.height), figure.transFigure)
            page = Bbox.from_extents(whole.x0, body.y0 - legend_height, whole.x1, body.y1)
            pages.savefig(figure, bbox_inches=page.transformed(figure.dpi_scale_trans.inverted()))
    legend.remove()
    svgs = [_saved(figure, show_only([axes]), format="svg", metadata={"Date": None}) for axes in boxes]
    return ChartFiles(pdf.getvalue(), png, svgs)


def _saved(figure: "Figure", box: "Bbox", **options: Any) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, bbox_inches=box.transformed(figure.dpi_scale_trans.inverted()), **options)
    return file.getvalue()


def _label_axes(axes: "Axes", x_label: str) -> None:
    axes.set_xlabel(wrapped(x_label))
    axes.locator_params(nbins=5, steps=[1, 2, 2.5, 5, 10])
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(_tick_label)


def _tick_label(value: float, position: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.6g}{suffix}"
    return f"{round(value, 12):z.6g}"


def wrapped(text: str, letters: int = _LETTERS_A_LINE) -> str:
    """A user's text in lines of at most this many letters. Capitals and other scripts may be nearly twice as wide."""
    text = legible(text)
    is_narrow = text.isascii() and 4 * sum(map(str.isupper, text)) < len(text)
    return "\n".join(map(literal, textwrap.wrap(text, max(8, letters if is_narrow else letters * 3 // 5))))


def _height(text: str) -> float:
    return _LINE_HEIGHT * len(text.splitlines())
