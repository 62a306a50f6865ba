"""Fills the template of `report.html`. The page's wording is in the templates and in the glossary."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path

import jinja2

from gr_runner.plotting.charts import Chart
from gr_runner.report.analysis import estimates
from gr_runner.report.analysis.findings import BASELINES, Findings
from gr_runner.report.analysis.metrics import ACCURACIES, CALIBRATION, CHANCE, DETAILS, headline_views
from gr_runner.report.analysis.missed_goals import missed_goals
from gr_runner.report.loading.runs import metric_suffix
from gr_runner.report.rendering import media
from gr_runner.report.rendering.equal_terms import GIVEN, explain_given
from gr_runner.report.rendering.glossary import MEANINGS, Glossary, listed, meaning_of, recognizer_terms
from gr_runner.report.rendering.names import Names
from gr_runner.storage import people
from gr_runner.tools.console import counted, with_interval

_NUMBER_WITH_INTERVAL = re.compile(r"(\S+ \[\S+, \S+\])")


@functools.cache
def page_template(name: str, *folders: Path) -> jinja2.Template:
    """A template in one of these folders or among the report's own. It may import the report's `macros.html`."""
    loader = jinja2.FileSystemLoader([*folders, Path(__file__).parent])
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.globals.update(counted=counted, with_interval=with_interval, meaning_of=meaning_of)
    environment.globals.update(data_uri=media.data_uri, png_width=media.png_width, split=_NUMBER_WITH_INTERVAL.split)
    environment.filters["listed"] = listed
    return environment.get_template(name)


def render_page(found: Findings, names: Names, charts: Mapping[str, Chart], **content: object) -> str:
    """`content` is what the page shares with the report's other files, under its names in `page.html`."""
    contest = found.contest
    return page_template("page.html").render(
        content,
        found=found,
        names=names,
        charts=charts,
        glossary=Glossary("report", _own_terms(found, names)),
        contenders=[names.label(each.values) for each in contest.contenders],
        settings={contest.setting_of(group) for group in found.groups},
        is_about_accuracy=contest.metric in ACCURACIES,
        chance=contest.leader and estimates.means(contest.leader.strata, [CHANCE]).get(CHANCE),
        missed_goals=missed_goals(found.groups, headline_views(found.groups)),
        mistakes=media.worst_mistakes(found.groups, names),
        run_media=media.run_media(found.groups, names),
    )


def _own_terms(found: Findings, names: Names) -> dict[str, str]:
    """The meanings of this report's recognizers, keys, metrics and views, under the names that it shows them by."""
    metrics = [*found.metrics, found.contest.metric, CALIBRATION, *DETAILS]
    titles = {names.metric(name): name for name in [*metrics, *(f"recognition/{name}" for name in BASELINES)]}
    titles |= zip(people.COLUMN_TITLES, (people.JUDGED_ACCURACY, people.CORRELATION, people.AGREEMENT), strict=False)
    keys = {key: MEANINGS["keys"].get(key, MEANINGS["other_key"].format(key=key)) for key in found.groups[0].values}
    usual_names = Names(found.groups, {})
    renamed = [view for view in found.views if names.view(view) != usual_names.view(view)]
    return {
        **{names.value("recognizer.name", name): meaning for name, meaning in recognizer_terms(found.runs).items()},
        **{names.key(key): meaning for key, meaning in keys.items()},
        **{title: meaning_of(metric) for title, metric in titles.items()},
        **{names.view(view): MEANINGS["renamed_view"].format(view=metric_suffix(view)) for view in renamed},
        GIVEN: explain_given(found.runs),
    }
