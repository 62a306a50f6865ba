"""The table, the comparisons and the figure for a paper, on runs with known scores."""

import shutil
import subprocess
from unittest import mock

import numpy as np
import pypdf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up_runs import made_up, reported, rows
from scipy import stats as scipy_stats

import gr_runner
from gr_runner.cli.main import main
from gr_runner.report import paper
from gr_runner.report.rendering import latex
from gr_runner.report.rendering.paper_text import without_commands
from gr_runner.report.rendering.table import Table
from gr_runner.storage.results import ORACLE_TARGET
from gr_runner.storage.sweep_index import SWEEP_FILE
from gr_runner.tools import stats

SCORES = {
    "easy": {"ours": [0.90, 0.84, 0.95], "close": [0.91, 0.80, 0.93], "poor": [0.60, 0.55, 0.63]},
    "hard": {"ours": [0.50, 0.41, 0.62], "close": [0.70, 0.63, 0.81], "poor": [0.33, 0.20, 0.47]},
}
ODD = "=A1 & $x_1$ 50% *b* <i>|"


@pytest.fixture
def runs(tmp_path):
    return tmp_path / "runs"


@pytest.fixture
def figures():
    """What would have been drawn, since drawing takes most of a table's time."""
    with mock.patch.object(paper, "draw", return_value=(b"", b"")) as draw:
        yield lambda: draw.call_args.args[0]


def add(runs, name, accuracies, typed=None, unstated=None, **summary):
    for seed, accuracy in enumerate(accuracies):
        made_up(runs, accuracy, {"recognizer.name": name, "seed": seed, **(typed or {})}, unstated, **summary)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    runs = tmp_path_factory.mktemp("study") / "runs"
    for world, by_name in SCORES.items():
        for name, accuracies in by_name.items():
            add(runs, name, accuracies, {"env.name": world}, {"pair": f"{world}_{name}"})
    return runs


def marks(out, *keys):
    return {tuple(map(row.get, keys)): row["mark"] for row in rows(out / "table.csv") if isinstance(row["mark"], str)}


def students(values):
    return (np.mean(values), *scipy_stats.t.interval(0.95, len(values) - 1, np.mean(values), scipy_stats.sem(values)))


@pytest.mark.parametrize("axes", ["--rows recognizer --columns env", "--rows env --columns recognizer", "--rows env"])
def test_the_marks_follow_the_contenders_either_way_round(study, figures, axes):
    out = reported(study, *axes.split())
    expected = {("easy", "ours"): "best", ("easy", "close"): "not surely worse", ("hard", "close"): "best"}
    assert marks(out, "env", "recognizer") == expected and not (out / "report.html").exists()
    (cell,) = rows(out / "table.csv", env="hard", recognizer="ours")
    assert (cell["mean"], cell["low"], cell["high"]) == pytest.approx(students(SCORES["hard"]["ours"]))
    latex, markdown = ((out / f"table.{kind}").read_text() for kind in ("tex", "md"))
    assert r"\textbf{0.90}" in latex and r"\underline{0.88}" in latex and "Underlined: not surely worse" in latex
    assert "**0.90** [" in markdown and "| *0.88* [" in markdown and "| 0.51 [0.25, 0.77] |" in markdown
    assert figures().series == ["close", "ours", "poor"]
    assert figures().panels["", "accuracy on partial views"]["hard"]["ours"][0] == pytest.approx(0.51)


def test_pairs_that_name_both_the_method_and_the_setting_compete_within_the_setting(study, figures):
    best = {pair for (pair,), mark in marks(reported(study, "--rows", "pair"), "pair").items() if mark == "best"}
    assert best == {"easy_ours", "hard_close"}
    pooled = rows(reported(study, "--rows", "recognizer", "--pool", "pair") / "table.csv")
    assert [row["mean"] for row in pooled] == pytest.approx([4.78 / 6, 4.22 / 6, 2.78 / 6])


def test_pairs_compete_on_request_and_recognizers_may_then_be_pooled(runs, figures):
    for pair, outliers, accuracies in (("noisy", 0.1, (0.6, 0.4)), ("clean", 0.0, (0.9, 0.8))):
        for name, accuracy in zip("ab", accuracies, strict=True):
            add(runs, name, [accuracy], {"observe.outliers": outliers}, {"pair": pair})
    out = reported(runs, "--rows", "pair", "--compare", "pair", "--pool", "recognizer", "--focus", "clean")
    assert [row["mean"] for row in rows(out / "table.csv")] == pytest.approx([0.85, 0.5])
    assert rows(out / "comparisons.csv", against="noisy")[0]["difference"] == pytest.approx(0.35)


def test_pairs_keep_their_order_and_can_be_pooled_in_the_full_report(runs, figures):
    pairs = {"noisy": [], "clean": []}
    for pair, outliers, lost in (("noisy", 0.1, 0.2), ("clean", 0.0, 0)):
        for name, accuracy in (("a", 0.8), ("b", 0.7)):
            add(runs, name, [accuracy - lost], {"observe.outliers": outliers}, {"pair": pair, "pairs": pairs})
    out = reported(runs, "--rows", "pair", "--columns", "recognizer", "--name", "noisy=Noisy")
    assert [row["pair"] for row in rows(out / "table.csv", recognizer="a")] == ["noisy", "clean"]
    assert "| Noisy | **0.60**" in (out / "table.md").read_text()
    means = rows(reported(runs, "--pool", "pair") / "results.csv", metric="recognition/accuracy/all")
    assert [row["mean"] for row in means] == pytest.approx([0.7, 0.6]) and (out / "table.tex").is_file()


@pytest.mark.parametrize("pool", [[], ["--pool", "env"]])
def test_a_method_gains_nothing_by_failing_in_the_hard_setting(runs, figures, pool):
    add(runs, "broad", [0.9, 0.92], {"env.name": "easy"})
    add(runs, "broad", [0.3, 0.32], {"env.name": "hard"})
    add(runs, "narrow", [0.8, 0.81], {"env.name": "easy"})
    add(runs, "narrow", [0.2], {"env.name": "hard"}, status="failed", error="boom")
    out = reported(runs, "--rows", "recognizer", *pool)
    broad, narrow = rows(out / "table.csv")
    assert (broad["mean"], broad["mark"], narrow["mean"]) == (pytest.approx(0.91), "best", pytest.approx(0.805))
    text = (out / "table.md").read_text()
    assert "**0.91**†" in text and "Averaged over environment" in text and "1 job failed" in text
    assert "| – |" in (reported(runs, "--rows", "recognizer", "--columns", "env") / "table.md").read_text()


def test_unequal_seeds_stay_paired_and_the_oracle_is_never_best(runs, figures):
    add(runs, "steady", [0.80, 0.85, 0.90, 0.1, 0.12])
    add(runs, "lucky", [0.70, 0.74, 0.78])
    add(runs, "oracle", [0.99, 0.98, 0.97], unstated={"recognizer._target_": ORACLE_TARGET})
    out = reported(runs, "--rows", "recognizer", "--focus", "steady")
    assert marks(out, "recognizer") == {("steady",): "best"} and figures().ceilings == {"Oracle (ceiling)"}
    (row,) = rows(out / "comparisons.csv")
    assert (row["difference"], row["low"], row["high"]) == pytest.approx(students([0.1, 0.11, 0.12]))
    assert row["p_holm"] == pytest.approx(scipy_stats.ttest_rel([0.80, 0.85, 0.90], [0.70, 0.74, 0.78]).pvalue)


def test_the_full_report_marks_no_best_among_unequal_settings(runs):
    add(runs, "broad", [0.9, 0.92], {"env.name": "easy"})
    add(runs, "broad", [0.3, 0.32], {"env.name": "hard"})
    add(runs, "narrow", [0.8, 0.81], {"env.name": "easy"})
    assert r"\textbf{0.91}" in (reported(runs) / "results.tex").read_text()
    assert "textbf" not in (reported(runs, "--pool", "env") / "results.tex").read_text()


@pytest.mark.parametrize("seed", ["seed", "train.seed", "recognizer.seed"])
def test_pooling_seeds_leaves_the_interval_over_seeds(study, figures, seed):
    out = reported(study, "--rows", "recognizer", "--columns", "env", "--pool", seed)
    (cell,) = rows(out / "table.csv", env="hard", recognizer="ours")
    assert (cell["mean"], cell["low"], cell["high"]) == pytest.approx(students(SCORES["hard"]["ours"]))


def test_pairs_that_pooling_joins_do_not_pass_for_the_first_of_them(runs):
    for pair, world, outliers in (("a", "easy", 0.0), ("b", "easy", 0.1), ("c", "hard", 0.0)):
        add(runs, "ours", [0.8 - outliers], {"env.name": world, "observe.outliers": outliers}, {"pair": pair})
    out = reported(runs, "--compare", "pair", "--pool", "observe.outliers")
    means = rows(out / "results.csv", metric="recognition/accuracy/all")
    assert {row["pair"]: row["mean"] for row in means} == pytest.approx({"a + b": 0.75, "c": 0.8})


def test_small_values_keep_two_digits_and_a_problems_measure_has_no_best(runs, figures):
    for name, value in (("a", 0.00021), ("b", 0.00084)):
        add(runs, name, [0.5], metrics={"problem/last_deceptive_point": value})
    table = (reported(runs, "--rows", "recognizer", "--columns", "metric") / "table.md").read_text()
    assert "| 0.00021 |" in table and "| 0.00084 |" in table


@pytest.mark.parametrize("is_of_an_earlier_release", [False, True])
def test_a_table_takes_nothing_from_the_full_report_in_its_folder(runs, figures, capsys, is_of_an_earlier_release):
    add(runs, "a", [0.9])
    add(runs, "b", [0.5])
    out = reported(runs, "--focus", "a").rename(runs.with_name("report"))
    if is_of_an_earlier_release:
        (out / ".gr-runner-report.json").unlink()
        (out.parent / SWEEP_FILE).touch()
    before = {path: path.read_bytes() for path in out.glob("[!.]*")}
    gr_runner.load_results(runs).report(out, rows="recognizer")
    assert {path: path.read_bytes() for path in before} == before and (out / "table.tex").is_file()
    assert "comparisons in" in capsys.readouterr().err
    gr_runner.load_results(runs).report(out)
    assert (out / "table.tex").is_file() and (out / "comparisons.tex").is_file()


def test_seeds_may_be_columns_and_their_intervals_are_then_over_episodes(study, figures):
    out = reported(study, "--rows", "env,recognizer", "--columns", "seed")
    assert [row["mean"] for row in rows(out / "table.csv", env="easy", recognizer="ours")] == SCORES["easy"]["ours"]
    assert "over 100 episodes" in (out / "table.md").read_text()


def test_a_recognizers_parameters_are_never_averaged(runs, figures):
    for beta, accuracy in ((1, 0.5), (2, 0.9)):
        add(runs, "ours", [accuracy], {"recognizer.beta": beta})
    add(runs, "other", [0.8])
    out = reported(runs, "--rows", "recognizer", "--columns", "env", "--focus", "ours, recognizer.beta=2")
    assert [row["mean"] for row in rows(out / "table.csv")] == [0.8, 0.5, 0.9]
    assert [row["against"] for row in rows(out / "comparisons.csv")] == ["other", "ours, recognizer.beta=1"]


def test_comparisons_are_paired_t_tests_with_holms_correction(runs):
    scores = {"ours": [0.70, 0.62, 0.81, 0.75], "a": [0.6, 0.55, 0.69, 0.66], "b": [0.68, 0.63, 0.74, 0.71]}
    for name, accuracies in scores.items():
        add(runs, name, accuracies)
    out = reported(runs, "--focus", "ours")
    tests = [scipy_stats.ttest_rel(scores["ours"], scores[name]) for name in "ab"]
    found = rows(out / "comparisons.csv")
    assert [row["p_holm"] for row in found] == pytest.approx([2 * tests[0].pvalue, tests[1].pvalue])
    for row, test in zip(found, tests, strict=True):
        assert (row["low"], row["high"]) == pytest.approx(test.confidence_interval())
    assert (out / "report.html").is_file() and r"\toprule" in (out / "comparisons.tex").read_text()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 10), st.integers(0, 4)), min_size=2, max_size=8))
def test_a_p_value_is_below_five_percent_exactly_if_the_widened_interval_excludes_zero(tenths):
    scores, count = np.array(tenths) / 10, len(tenths)
    samples = [stats.Sample(scores[:, [n]], range(count), np.full(count, (-1) ** n / count), 0.5) for n in (0, 1)]
    difference = scores[:, 0].mean() - scores[:, 1].mean()
    (low,), (high,) = stats.interval(np.array([difference]), samples)
    assert (stats.p_value(difference, samples) < 0.05) == (low > 0 or high < 0)


def test_a_modes_views_are_taken_together_without_the_whole_episode(run, lava, figures, tmp_path):
    result = run(f"data.path={lava.directory}", "recognizer=nearest_goal", "observe.sensor_noise=0.7")
    results = gr_runner.load_results(result.directory)
    written = results.report(tmp_path, "recognizer", "view", view=["prefix", "prefix/100"])
    queries = results.queries.query("mode == 'prefix' and fraction < 1")
    credit = queries.groupby("episode")["credit"].mean().to_numpy()
    sample = stats.episode_sample(credit[:, None], range(len(credit)))
    (low,), (high,) = stats.interval(credit.mean(keepdims=True), [sample], stats.SHARE)
    cell, _ = rows(tmp_path / "table.csv")
    assert (cell["mean"], cell["low"], cell["high"]) == pytest.approx((credit.mean(), low, high))
    assert "The whole episode does not count among the prefix views" in written.text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--rows recogniser", "--rows recogniser: these runs have no such key"),
        ("--rows env --columns env", "name env twice"),
        ("--focus nobody", "Give one of: close; ours; poor"),
        ("--rows env --width wide", "give column or page"),
        ("--rows env --decimals -1", "from 0 to 9"),
        ("--latex-labels", "Add --rows or --columns"),
        ("--rows env --name ours=X --name poor=X", "two results would be shown as X"),
    ],
)
def test_a_wrong_option_is_refused_before_any_file_is_written(study, tmp_path, capsys, flags, message):
    assert main(["report", str(study), "--out", str(tmp_path), *flags.split()]) != 0
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_methods_that_share_no_setting_are_not_set_side_by_side(runs, tmp_path):
    add(runs, "a", [0.9], {"env.name": "easy"})
    add(runs, "b", [0.5], {"env.name": "hard"})
    with pytest.raises(gr_runner.UserError, match="means over env cannot be set side by side"):
        gr_runner.load_results(runs).report(tmp_path / "out", rows="recognizer")


def test_labels_are_latex_only_on_request(study, figures, tmp_path):
    results, label = gr_runner.load_results(study), r"\textsc{Ours} $\beta_1$~\cite{x}"
    written = results.report(tmp_path, "recognizer", "env", names={"ours": ODD})
    assert r"=A1 \& \$x\_1\$ 50\%" in (tmp_path / "table.tex").read_text().replace(r"\allowbreak{}", "")
    assert r"=A1 \& \$x_1\$ 50% \*b\* \<i\>\| |" in (tmp_path / "table.md").read_text()
    assert "&lt;i&gt;" in written._repr_html_() and "<b>0.90</b>" in written._repr_html_()
    results.report(tmp_path, "recognizer", "env", names={"ours": label}, latex_labels=True)
    assert label in (tmp_path / "table.tex").read_text() and r"Ours $\beta_1$ |" in (tmp_path / "table.md").read_text()


@given(st.text("ab \\{}$~&_", max_size=12))
def test_removing_commands_never_lengthens_a_label(label):
    assert len(without_commands(label)) <= len(label)


def fonts_and_sizes(path):
    """The kinds of font in a PDF file, and the width and height of each page in inches."""
    pages = pypdf.PdfReader(path).pages
    kinds = {font.get_object()["/Subtype"] for page in pages for font in page["/Resources"]["/Font"].values()}
    return kinds, [(page.mediabox.width / 72, page.mediabox.height / 72) for page in pages]


def test_the_figure_fits_a_column_and_has_no_type_3_font(study, tmp_path):
    written = gr_runner.load_results(study).report(tmp_path, "recognizer", "view", names={"ours": r"$\x^$"})
    kinds, [(width, _)] = fonts_and_sizes(tmp_path / "figure.pdf")
    assert kinds == {"/Type0"} and width == pytest.approx(3.15) and "data:image/png" in written._repr_html_()
    assert r"$\x^$" in pypdf.PdfReader(tmp_path / "figure.pdf").pages[0].extract_text()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and booktabs: texlive-latex-recommended")
def test_eight_methods_in_six_environments_fit_a_two_column_paper(runs, tmp_path):
    names = [ODD, "my_hierarchical_transformer_recognizer_v2", *"abcdef"]
    for world in ["a_warehouse_with_very_long_corridors", "Städte 50%", *"wxyz"]:
        for number, name in enumerate(names):
            add(runs, name, [0.5 + number / 20, 0.53 + number / 25], {"env.name": world})
    results = gr_runner.load_results(runs)
    results.report(tmp_path / "a", "recognizer", "env", focus="a")
    results.report(tmp_path / "b", "env", "recognizer", width="page")
    results.report(tmp_path / "full")
    assert (tmp_path / "a/table.tex").read_text().count(r"\toprule") == 1
    body = r"\input{a/table}\input{a/comparisons}\begin{table*}\caption{Own}\input{b/table}\end{table*}"
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass[twocolumn]{{article}}\usepackage{{booktabs}}\begin{{document}}Text.{body}\end{{document}}"
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True, input=b"")
    log = (tmp_path / "paper.log").read_text(errors="replace")
    assert done.returncode == 0 and "Overfull" not in log and "too large" not in log, log[-2000:]
    for path in tmp_path.glob("*/*.pdf"):
        kinds, sizes = fonts_and_sizes(path)
        assert kinds == {"/Type0"} and all(width <= 7.001 and height <= 9 for width, height in sizes), path


@pytest.mark.parametrize(("rows", "kind"), [(20, "table"), (30, "table*")])
def test_a_table_takes_the_page_where_intervals_below_their_values_would_make_it_too_tall(rows, kind):
    cells = ["Cost difference", *["0.123 [0.100, 0.150]"] * 3]
    text = latex.as_float(Table(["method", "a", "b", "c"], [cells] * rows, 1), "table", None, ())
    assert rf"\begin{{{kind}}}[tp]" in text
