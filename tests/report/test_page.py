import itertools
import re
import shutil
import subprocess

import numpy as np
import pytest
from browser import SCREENS, at_each_width, browser_page, clipped, needs_chromium
from made_up_runs import figure, made_up, reported, rows

from gr_runner.cli.main import main
from gr_runner.plotting.charts import GREY
from gr_runner.plotting.fonts import missing_font_warning
from gr_runner.report.analysis.findings import Findings, ReportOptions
from gr_runner.report.analysis.metrics import DETAILS
from gr_runner.report.loading.collecting import collect
from gr_runner.report.rendering.charts import Charts
from gr_runner.report.rendering.names import Names
from gr_runner.report.rendering.sentences import Notes, conclusion_of
from gr_runner.tools.console import with_interval

PARTIAL, OVERALL = "accuracy on partial views", "accuracy on all views"
NOISE = [0.0, 0.03, -0.02]


@pytest.fixture
def runs(tmp_path):
    return tmp_path / "runs"


def findings(runs, **options):
    return Findings(*collect([runs], False), ReportOptions(**options))


def notes(found):
    return Notes(found, Names(found.groups, {}))


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """`narrow` fits only the easy world, so it has the highest mean, yet `good` beats it there."""
    runs = tmp_path_factory.mktemp("uneven") / "runs"
    worlds = {"easy": {"good": 0.9, "narrow": 0.85, "poor": 0.7}, "hard": {"good": 0.5, "poor": 0.4}}
    for world, accuracies in worlds.items():
        for name, accuracy in accuracies.items():
            for outliers in (0, 0.1, 0.3):
                for seed, noise in enumerate(NOISE):
                    typed = {"env.name": world, "recognizer.name": name, "observe.outliers": outliers, "seed": seed}
                    lost = outliers * (name == "good" and world == "hard") / 2 + outliers / 10
                    value = accuracy - lost + noise + (name == "good") * (1 - seed) / 100
                    metrics = {"rollout/mean_return": 5.0, "rollout/mean_length": len(world) + 3 * accuracy}
                    made_up(runs, value, typed, episodes=200, metrics=metrics)
    return reported(
        runs, "--name", "good=Ours & co", "--name", "observe.outliers=false readings", "--title", "Trial", draws=True
    )


def test_the_winner_is_found_on_shared_settings_only(uneven):
    good, *rivals = rows(uneven / "ranking.csv")
    assert (good["recognizer.name"], good["settings"]) == ("good", 6)
    assert [(row["recognizer.name"], row["settings"]) for row in rivals] == [("narrow", 3), ("poor", 6)]
    assert [row["lead"] for row in rivals] == pytest.approx([0.05, 0.15 - 0.4 / 12])
    assert rivals[0]["mean"] > good["mean"] and rivals[0]["leader"] == pytest.approx(rivals[0]["mean"] + 0.05)


def test_the_page_leads_with_the_result_and_ends_with_what_is_constant(uneven):
    page = (uneven / "report.html").read_text().partition("<body>")[2]
    lead = with_interval(*figure(rows(uneven / "ranking.csv")[1], "lead"))
    marks = ["<h1>Trial", "Ours &amp; co wins", lead, 'id="lead-figure"', "<table", "Where the leader loses"]
    marks += [
        "gr-runner env=easy recognizer=good",
        "<dt>mean return</dt><dd>5.00 [5.00, 5.00]",
        "numpy",
        "train.timesteps",
    ]
    places = [page.index(mark) for mark in marks]
    assert places == sorted(places)
    assert re.findall(r'<th scope="col">([^<]+)', page.partition('id="results"')[2])[:3] == [
        PARTIAL,
        "mean length",
        OVERALL,
    ]
    assert page.count("<figure") == page.count("<figcaption>")
    assert "hard & 0.3" not in (losses := (uneven / "losses.tex").read_text())
    assert "hard, false readings=0.3 & poor & 0.05" in losses


def test_accuracy_is_drawn_against_a_numeric_key(uneven):
    points = rows(uneven / "levels.csv", **{"env.name": "hard", "recognizer.name": "good"})
    assert [row["level"] for row in points] == [0, 0.1, 0.3]
    assert [row["mean"] for row in points] == pytest.approx([0.5 + 0.01 / 3 - 0.6 * x for x in (0, 0.1, 0.3)])
    assert (uneven / "levels.png").read_bytes().startswith(b"\x89PNG")


def test_a_level_is_not_averaged_over_settings_that_other_levels_lack(runs):
    for outliers, jitter, accuracy in ((0, 0, 0.9), (0.2, 0, 0.6), (0, "high", 0.1)):
        made_up(runs, accuracy, {"observe.outliers": outliers, "noise.jitter": jitter})
    (trend,) = findings(runs, compare="observe.outliers").trends
    assert [(level, mean.value) for _, line in trend.lines for level, mean in line.items()] == [
        ("0", 0.9),
        ("0.2", 0.6),
    ]


def test_latex_has_display_names_and_the_best_of_each_setting_in_bold(uneven):
    lines = (uneven / "results.tex").read_text().splitlines()
    header = next(line for line in lines if " & " in line).split(" & ")
    assert header[:3] == ["environment", "false readings", "recognizer"] and PARTIAL in header[3]
    bold = [line.split(" & ")[:3] for line in lines if " & " in line and "textbf" in line.split(" & ")[3]]
    assert [name for *_, name in bold] == [r"Ours \& co"] * 5 + ["poor"] and bold[-1][:2] == ["hard", "0.3"]
    assert all("poor" in line or "hard & 0" in line for line in lines if "textbf" in line.rpartition(" & ")[2])


def test_the_least_of_very_small_costs_is_alone_in_bold(runs):
    for name, seconds in (("quick", 2e-5), ("slow", 2e-4)):
        for seed, noise in enumerate(NOISE):
            metrics = {"recognition/seconds/adapt": seconds * (1 + 10 * noise)}
            made_up(runs, 0.5, {"recognizer.name": name, "seed": seed}, metrics=metrics)
    lines = (reported(runs) / "recognition_details.tex").read_text().splitlines()
    assert [line.split()[0] for line in lines if "textbf" in line] == ["quick"]


def test_columns_are_chosen_and_a_lower_cost_wins(runs, capsys):
    for name, length in (("sac", 30), ("td3", 20)):
        for seed, noise in enumerate(NOISE):
            made_up(runs, 0.5, {"algorithm.name": name, "seed": seed}, metrics={"rollout/mean_length": length + noise})
    report = reported(runs, "--metric", "rollout/mean_length", "--view", "prefix/50")
    assert "td3 wins, with the lowest mean length" in capsys.readouterr().out
    assert r"algorithm & prefix 50\% \\" in (report / "recognition.tex").read_text()
    assert r"TD3 & \textbf{20.00}" in (report / "results.tex").read_text()


@pytest.mark.parametrize(
    ("gaps", "headline"),
    [
        ([0.1, 0.11, 0.13], "b wins"),
        ([0.2, -0.1, 0.05], "b has the highest accuracy on partial views, but not surely"),
        ([0] * 3, "level"),
    ],
)
def test_the_verdict_says_how_sure_it_is(runs, gaps, headline):
    for seed, (noise, gap) in enumerate(zip(NOISE, gaps, strict=True)):
        made_up(runs, 0.5 + noise, {"recognizer.name": "a", "seed": seed})
        made_up(runs, 0.5 + noise + gap, {"recognizer.name": "b", "seed": seed})
    found = findings(runs)
    assert headline in conclusion_of(found.contest, Names(found.groups, {})).headline


def test_a_seed_that_only_one_side_has_does_not_decide(runs):
    for seed, noise in enumerate(NOISE):
        made_up(runs, 0.3 + noise, {"recognizer.name": "a", "seed": seed})
        made_up(runs, 0.35 + noise, {"recognizer.name": "b", "seed": seed})
    made_up(runs, 1.0, {"recognizer.name": "a", "seed": 3})
    assert findings(runs).contest.leader.values == {"recognizer.name": "b"}


def test_no_winner_is_named_without_a_shared_setting(runs):
    made_up(runs, 0.9, {"recognizer.name": "a", "env.name": "easy"})
    made_up(runs, 0.4, {"recognizer.name": "b", "env.name": "hard"})
    assert "No winner" in (reported(runs) / "report.html").read_text()


def test_the_warnings_of_runs_are_listed_once_each(runs, capsys):
    for seed in range(3):
        made_up(runs, 0.5, {"seed": seed}, warnings=["Left out <2> rows."] * seed)
    assert 'Left out &lt;2&gt; rows. <span class="quiet">(2 runs)' in (reported(runs) / "report.html").read_text()
    assert "gave 1 warning" in capsys.readouterr().out


@pytest.mark.filterwarnings("error:Glyph")
def test_printed_figures_tell_names_of_any_script_apart(runs, capsys):
    made_up(runs, 1.0, {"recognizer.name": "a"})
    made_up(runs, 1.0, {"recognizer.name": "b"})
    names = ["北", "南", "\N{TANGUT COMPONENT-001}", "\N{TANGUT COMPONENT-002}"]
    assert len({(reported(runs, f"--name=a={name}", draws=True) / "lead.png").read_bytes() for name in names}) == len(
        names
    )
    assert ("Install a font" in capsys.readouterr().err) == bool(missing_font_warning(names))


def test_runs_of_one_actor_say_so(runs):
    for seed, noise in enumerate(NOISE):
        made_up(runs, 0.5 + noise, {"train.seed": 0, "seed": seed})
    assert "over 3 seeds. They hold for that actor alone" in notes(findings(runs)).intervals


def test_each_group_has_its_own_baseline_in_the_accuracy_figure(runs):
    for jitter, baseline in ((0, 0.2), (0.1, 0.8)):
        metrics = {f"recognition/nearest_goal/prefix/{share}": baseline for share in (50, 100)}
        made_up(runs, baseline, {"noise.jitter": jitter}, metrics=metrics)
    found = findings(runs)
    (panel,) = Charts(found, Names(found.groups, {})).by_name()["accuracy"].panels
    lines = [(series, [point[:2] for point in points]) for series, points in panel.curves if series.colour != GREY]
    own = {series.colour: points for series, points in lines if not series.dashes}
    assert {series.colour: points for series, points in lines if series.dashes} == own and len(own) == 2


def test_a_key_of_very_many_values_says_which_comparisons_are_left_out(runs):
    for number in range(32):
        made_up(runs, 0.5, {"recognizer.beta": number}, episodes=4)
    found = findings(runs)
    assert len(found.accuracy_differences) == 31 and "compared only with the first" in notes(found).pairs


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--view=prefix/5", "prefix/50"),
        ("--name=grqal=G", "no key, value, metric or view"),
        ("--name=graql", "bayes=Ours"),
        ("--compare=noise", "differ only in seeds"),
    ],
)
def test_a_wrong_flag_is_refused_before_anything_is_written(runs, tmp_path, capsys, flag, message):
    made_up(runs, 0.5)
    assert main(["report", str(runs), "--out", str(tmp_path / "out"), flag]) == 1
    assert message in capsys.readouterr().err and not list(tmp_path.glob("out/*"))


def test_an_interval_is_shown_with_enough_decimals():
    assert with_interval(0.9612, 0.9601, 0.9623) == "0.961 [0.960, 0.962]"
    assert with_interval(0.064, 0.003, 0.125) == "0.064 [0.003, 0.125]"
    assert with_interval(0.045, -0.121, 0.21) == "0.04 [-0.12, 0.21]"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and booktabs: texlive-latex-recommended")
def test_latex_tables_compile_and_fit_the_page(uneven, runs, tmp_path):
    names = [r"=1+<b>$\x_&%#{~^", "a_rather_long_name_of_a_recognizer_" * 2, "W" * 30, "[é]", "β≥1 " + "北門" * 9]
    for name in names:
        for steps in range(8):
            typed = {"recognizer.name": name, "train.timesteps": 10**steps, "noise.jitter": steps % 2, "env.task": "L5"}
            for seed, noise in enumerate(NOISE):
                metrics = {"rollout/mean_return": -(10**steps) * (1 + noise), "rollout/mean_length": 5 + noise + steps}
                made_up(runs, 0.5 + noise, typed | {"seed": seed, "observe.outliers": steps // 2}, metrics=metrics)
    chosen = ["--metric", "rollout/mean_return", "--metric", "rollout/mean_length", "--metric", "recognition/chance"]
    tables = [*uneven.glob("*.tex"), *reported(runs, *chosen).glob("*.tex")]
    body = "".join(f"\\input{{{path}}}\\clearpage\n" for path in tables)
    body += f"\\begin{{table}}\\centering\\input{{{uneven / 'recognition.tex'}}}\\caption{{A}}\\end{{table}}"
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True, input=b"")
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0 and len(tables) > 10, log[-2000:]
    assert not re.findall("Overfull.*|Float too large.*", log)


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """50 jobs with long names and many metrics, of which four failed with long errors."""
    runs, rng = tmp_path_factory.mktemp("crowded") / "runs", np.random.default_rng(0)
    for name in ["W" * 45, "my_hierarchical_bayesian_inverse_planner_v2", "<b>&co", "nearest_goal", "北門" * 9]:
        for world, seed in itertools.product(["AVeryLongNameOfAnEnvironmentWithoutAnyBreak", "lava"], range(5)):
            metrics = {metric: rng.random() for metric in DETAILS} | {"rollout/mean_return": -1e7 * rng.random()}
            failure = {"status": "failed", "name": f"{world}_{name}" * 3, "error": "/long/path" * 50 + " failed." * 90}
            summary = failure if name == "<b>&co" and seed > 2 else {"warnings": ["x" * 300]}
            typed = {"recognizer.name": name, "env.name": world, "seed": seed}
            made_up(runs, 0.5 + 0.3 * rng.random(), typed, metrics=metrics, **summary)
    return reported(runs, draws=True)


@pytest.mark.slow
@needs_chromium
def test_the_page_is_legible_on_a_phone_in_mlflows_frame_and_on_a_desktop(uneven, crowded):
    with browser_page() as page:
        for report, last_of_first_screen in ((uneven, "#in-plain-words"), (crowded, ".headline + p")):
            for width in at_each_width(page, report / "report.html"):
                box = page.locator(last_of_first_screen).bounding_box()
                assert box["y"] + box["height"] < SCREENS[width] and clipped(page) == [], width
            box = page.locator("#lead-figure img").bounding_box()
            assert box["y"] + box["height"] < SCREENS[width]

        page.evaluate("document.querySelector('table').style.width = '2000px'")
        assert "outside the window: <table" in " ".join(clipped(page))
