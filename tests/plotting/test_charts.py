import io
import math
import xml.etree.ElementTree as ElementTree

import pypdf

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


def test_many_panels_fill_pages_that_share_a_scale_and_each_end_with_the_legend():
    panels = [IntervalPanel("score", [(Series("row", "red"), (value, value, value))] * 13) for value in (10, 20, 90)]
    pages = pypdf.PdfReader(io.BytesIO(render(Chart(panels, [Series("key", "red")], "")).pdf)).pages
    assert len(pages) == 2
    for page in pages:
        lines = page.extract_text(extraction_mode="layout").split("\n")
        assert page.mediabox.width <= 7 * 72 and page.mediabox.height <= 9 * 72
        assert lines[-1].strip() == "key" and any({"20", "80"} <= set(line.split()) for line in lines)
        assert {font.get_object()["/Subtype"] for font in page["/Resources"]["/Font"].values()} == {"/Type0"}
