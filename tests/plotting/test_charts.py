import math
import xml.etree.ElementTree as ElementTree

from gr_runner.plotting.charts import Chart, Curve, CurvePanel, IntervalPanel, Series, render

ODD = Series(r"<b>$\x^$ & co", "#1f77b4")
CHART = Chart(
    [
        IntervalPanel("accuracy", [(ODD, (0.5, 0.4, 0.6)), (ODD, (0.2, math.nan, math.nan))], marks_zero=True),
        CurvePanel("maze", "steps", "return", [Curve(ODD, [(20_000, -3, -4, -2)])], (-math.inf, math.inf)),
    ],
    [ODD],
    "",
)


def test_each_panel_has_an_svg_of_its_own_in_which_users_text_stays_text():
    bars, curves = (set(ElementTree.fromstring(svg).itertext()) for svg in render(CHART).panel_svgs)
    assert {ODD.label, "0.50 [0.40, 0.60]"} <= bars - curves and {"maze", "20k"} <= curves - bars


def test_equal_charts_give_equal_files():
    files = render(CHART)
    assert files == render(CHART) and files.pdf.startswith(b"%PDF") and files.png.startswith(b"\x89PNG")
