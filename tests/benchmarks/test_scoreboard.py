"""What a scoreboard says, and its four files."""

import html
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from browser import at_each_width, browser_page, clipped, needs_chromium
from made_up_runs import MadeUpBenchmark, right
from support import TESTS

from gr_runner.benchmarks.index import BenchmarkIndex, Entry
from gr_runner.benchmarks.record import Published, Repository
from gr_runner.benchmarks.scoreboard.writing import require_replaceable_scoreboard, write_scoreboard
from gr_runner.errors import UserError

AWKWARD = "=1+<b>$\\x_&%#{~^|*a*[l](u)\nβ北"


@pytest.fixture
def made(tmp_path):
    return MadeUpBenchmark(tmp_path / "out")


@pytest.fixture
def duel(made):
    made.job("a", "ours", right(160, 200))
    made.job("a", "rival", right(100, 200))
    return made


def said(board):
    return " ".join(board.text.split())


def published(**values):
    return [Published("Theirs", "A paper", {"all": values}, "Ties are wrong")]


@pytest.mark.parametrize(
    ("value", "headline", "detail"),
    [
        (0.6, "ours leads.", "has 0.600, which is 0.200 lower and outside"),
        (
            0.78,
            "ours has the best score, but its lead over the best published row may be chance.",
            "0.020 lower and inside",
        ),
        (0.8, "Theirs (published) and ours tie.", "inside"),
        (0.82, "Theirs (published) has the best score, but its lead may be chance.", "0.020 higher and inside"),
        (0.95, "Theirs (published) leads.", "0.150 higher and outside"),
    ],
)
def test_the_first_sentences_claim_only_what_holds(duel, value, headline, detail):
    text = said(duel.board(published=published(accuracy=value)))
    assert text.startswith(f"On the part a, {headline}") and detail in text
    assert text.index("Difference of protocol: Ties are wrong.") < text.index("Scores on")
    assert re.search(r"runner-up, rival, is 0.300 \[0.2\d+, 0.3\d+\], which is statistically significant", text)


@pytest.mark.parametrize(
    ("hit_rate", "spread", "outcome"),
    [
        (0.6, 1.2, "better than"),
        (0.8002, 1.2, "cannot be ranked against"),
        (0.79, 1.2, "better, perhaps by chance, than"),
        (0.95, 1.5, "cannot be ranked against"),
    ],
)
def test_a_hit_rate_counts_only_with_its_spread(duel, hit_rate, spread, outcome):
    text = said(duel.board(published=published(hit_rate=hit_rate, spread=spread)))
    assert "ours leads among the recognizers that ran." in text and text.count(f"{outcome} Theirs") == 2


def test_less_is_better_in_a_calibration_error(duel):
    board = duel.board(metrics=["calibration_error"])
    assert "runner-up, rival, is 0.300" in said(board)


@pytest.mark.parametrize("change", [{"changed_parts": ["a"]}, {"changed_settings": ["seed=3"]}])
def test_a_changed_benchmark_says_so_first_and_claims_no_lead_over_published_rows(duel, change):
    board = duel.board(published=published(accuracy=0.1), **change)
    assert board.table["note"].str.contains("not comparable").all()
    for text in (said(board), *(file.read_text() for file in board.files[:3])):
        assert text.index("not comparable") < text.index("leads among the recognizers that ran")
        assert "best published" not in text
        assert "Theirs (published)" in text and "A paper. Difference of protocol: Ties are wrong." in text


def test_a_recognizer_of_few_parts_is_compared_on_those_alone(made):
    for part, count in (("easy", 80), ("hard", 20)):
        made.job(part, "general", right(count, 100))
    made.job("easy", "special", right(60, 100))
    made.job("hard", "expert", right(50, 100))
    board = made.board()
    assert "general is the only ranked recognizer" in said(board) and "expert leads general by 0.300" in said(board)
    whole, incomplete = re.sub(r" \[.*?\]", "", board.files[1].read_text()).split("## Incomplete scores")
    assert "| special |" not in whole and "| special | 1/2 | 0.600 | 0.800 | 0.200 | 3.00 | 0 | 0.200 |" in incomplete
    for part in ("easy", "hard"):
        made.job(part, "poor", right(0, 100))
    assert "general leads among the recognizers that were scored on every part." in said(made.board())


def test_without_a_score_on_every_part_recognizers_are_compared_on_the_parts_they_share(made):
    for name, counts in {"one": {"a": 90, "b": 30}, "other": {"b": 60, "c": 20}, "apart": {"d": 70}}.items():
        for part, count in counts.items():
            made.job(part, name, right(count, 100), {"name": "easy/x"})
    board = made.board(level="level")
    assert "no recognizer can be ranked" in said(board) and "other leads one by 0.300" in said(board)
    markdown = re.sub(r" \[.*?\]", "", board.files[1].read_text())
    assert "| other | 1/4 | 0.600 | 0.300 | -0.300 |" in markdown and "| apart | 1/4 | 0.700 | - | - |" in markdown
    assert "| level | one (2/4 parts) |" in markdown and "| easy | 0.600 | 0.600 | 0.700 |" in markdown


def test_both_means_are_told_and_the_published_one_first(duel):
    duel.job("tune", "ours", right(0, 200))
    duel.job("tune", "rival", right(200, 200))
    headlines = re.findall("^(?:On|Overall) .*", duel.board(published=published(accuracy=0.1)).text, re.MULTILINE)
    assert headlines[0] == "Overall on the 2 tuning and test parts, rival leads."
    assert headlines[1] == "On the test part a, ours leads among the recognizers that ran."
    assert duel.board().text.startswith("On the test part a, ours leads.")


def test_jobs_that_were_refused_or_damaged_are_failures_with_their_cause(made):
    made.add("a", "refused", refusal="No such file.")
    made.job("a", "damaged", right(5))
    made.add("a", "lost", files={"recognition/queries.parquet": "0" * 64})
    (made.folder / "1/summary.json").write_text("{")
    board = made.board()
    assert "no recognizer can be ranked" in board.text and "3 jobs of refused, damaged, lost failed" in board.text
    assert "Refused: No such file." in board.files[0].read_text() and not board.metrics


def test_the_csv_file_and_the_facts_of_the_data(duel):
    facts = {"citation": "Ann 2020", "licence": "CC0", "repository": Repository("file:///data", "c0ffee")}
    board = duel.board(**facts)
    assert [file.name for file in board.files] == [f"scoreboard.{kind}" for kind in ("html", "md", "tex", "csv")]
    table = pd.read_csv(board.files[3])
    assert " ".join(table) == "benchmark part recognizer source metric value low high queries role note given"
    np.testing.assert_allclose(table["value"], board.table["value"])
    assert all(text in board.files[0].read_text() for text in ("Ann 2020", "CC0", "c0ffee", "Cut in half."))


def test_an_edited_file_is_not_replaced(duel):
    duel.board()
    duel.board().files[2].write_text("mine")
    for call in (require_replaceable_scoreboard, write_scoreboard):
        with pytest.raises(UserError, match=r"would overwrite scoreboard\.tex"):
            call(duel.folder)


def test_indexes_that_disagree_are_refused(duel):
    duel.jobs.pop()
    with pytest.raises(UserError, match="list different jobs"):
        duel.board()


def awkward_board(made):
    made.job(AWKWARD, AWKWARD, right(5), {"failure": ["timeout"] + [None] * 9, "name": f"{AWKWARD}/a"})
    made.add(AWKWARD, "1. other", status="failed", error=AWKWARD)
    rows = [Published(AWKWARD, AWKWARD, {"all": {"accuracy": 0.1}}, AWKWARD)]
    return made.board(title=AWKWARD, protocol=AWKWARD, level=AWKWARD, unit=AWKWARD, published=rows)


def test_users_text_stays_text(made):
    board = awkward_board(made)
    page, markdown, _, csv = (file.read_bytes().decode() for file in board.files)
    assert "<b>$" not in page and AWKWARD in html.unescape(page)
    assert r"| =1+\<b\>\$\\x\_\&%\#{\~^\|\*a\*[l]\(u) β北 |" in markdown and "\n1\\. other" in markdown
    assert f'"\'{AWKWARD}"' in csv and ',"=' not in csv and AWKWARD in set(board.table["part"])
    assert "Some queries got no answer" in board.text


def test_a_stored_index_of_format_version_1_opens():
    """Never regenerate the fixture."""
    index = BenchmarkIndex.read(TESTS / "fixtures/v3/benchmark")
    assert index.entries[1] == Entry("tuesday", "dense", "Ann", "lstm", 2) and index.changed_settings == ["seed=3"]
    assert index.benchmark.published[0].values["all"] == {"accuracy": 0.5} and index.benchmark.parts[0].is_tuning


@pytest.fixture(scope="module")
def large_boards(tmp_path_factory):
    made, rng = MadeUpBenchmark(tmp_path_factory.mktemp("large")), np.random.default_rng(0)
    for part in range(28):
        for name in [*(f"inverse_planning_{number}" for number in range(10)), "W" * 40]:
            made.job(f"{'tune' * (part < 10)}BigGameHunters{part}", name, rng.random(20) < 0.5, unit=str(part))
    rows = [Published("Path signatures with time warping", "a/" * 80, {"all": {"hit_rate": 0.5, "spread": 11.5}})]
    return made.board(published=rows), awkward_board(MadeUpBenchmark(tmp_path_factory.mktemp("awkward")))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and booktabs: texlive-latex-recommended")
def test_the_latex_compiles_and_fits_the_page(large_boards, tmp_path):
    body = "".join(rf"\input{{{board.files[2]}}}" for board in large_boards)
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True, input=b"")
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0 and "Overfull" not in log, log[-2000:]


@pytest.mark.slow
@needs_chromium
def test_nothing_is_clipped_on_a_phone_or_a_desktop(large_boards):
    with browser_page() as page:
        for board in large_boards:
            for width in at_each_width(page, board.files[0]):
                assert clipped(page) == [], width
