"""What a reader who knows nothing of goal recognition finds on the page."""

import html
import json
import re
import typing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up_runs import REAL, MadeUpBenchmark, made_up, reported, right

from gr_runner.benchmarks.record import Metric
from gr_runner.report.analysis import metrics
from gr_runner.report.analysis.findings import Findings, ReportOptions
from gr_runner.report.analysis.missed_goals import missed_goals
from gr_runner.report.loading.collecting import collect
from gr_runner.report.loading.runs import PARTIAL_VIEWS
from gr_runner.report.rendering.glossary import MEANINGS, Glossary, meaning_of
from gr_runner.report.rendering.table import MOST_COLUMNS, Table
from gr_runner.storage.results import ORACLE_TARGET

ROOT = Path(__file__).parents[2]


@pytest.fixture
def runs(tmp_path):
    return tmp_path / "runs"


def text_of(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", markup)).split())


def page_of(runs, *flags):
    return (reported(runs, *flags) / "report.html").read_text().partition("<body>")[2]


def first_screen(runs, *flags):
    return text_of(page_of(runs, *flags).partition('<dl class="terms">')[0])


def test_the_first_screen_says_what_was_compared_who_won_and_how_surely(runs):
    for seed, noise in enumerate([0, 0.02, -0.02]):
        for world in ("maze", "lava"):
            made_up(runs, 0.8 + noise, {"recognizer.name": "<ours>", "env.name": world, "seed": seed})
            made_up(runs, 0.3 + 2 * noise, {"recognizer.name": "theirs", "env.name": world, "seed": seed})
    made_up(runs, 0.5, {"recognizer.name": "theirs", "seed": 3}, status="failed", error="Out of <memory>.")
    text = first_screen(runs)
    assert "compares 2 recognizers (<ours> and theirs) in the environments lava and maze, with 3 seeds" in text
    assert "<ours> wins" in text and "unlikely to be luck" in text and "not counted: 1 failed." in text
    assert "<ours> names the right goal 80% of the time" in text and "Random guessing gets 50%." in text


@pytest.mark.parametrize(
    ("jobs", "wanted", "unwanted"),
    [
        ([{}], "scores graql in the environment minigrid_lava, with one seed (no repeats).", "wins"),
        ([{"recognizer.name": name} for name in "abc"], "a, b and c are level", "wins"),
        ([{"noise.jitter": 0}, {"noise.jitter": 1}], "2 choices of noise.jitter", "2 recognizers"),
        ([{"recognizer.name": name, "env.name": name} for name in "ab"], "No winner", "of the time"),
        ([{"recognizer.name": "oracle", "recognizer._target_": ORACLE_TARGET}], "The oracle is told", "of the time"),
    ],
)
def test_the_first_screen_claims_no_more_than_the_runs_show(runs, jobs, wanted, unwanted):
    for typed in jobs:
        made_up(runs, 0.7, typed)
    assert wanted in (text := first_screen(runs)) and unwanted not in text


def test_runs_without_a_recognizer_are_not_described_as_recognition(runs):
    for name, success in (("sac", 0.9), ("ppo", 0.4)):
        folder = made_up(runs, 0.5, {"algorithm.name": name})
        summary = json.loads((folder / "summary.json").read_text())
        (folder / "summary.json").write_text(json.dumps(summary | {"metrics": {metrics.SUCCESS: success}}))
    text = first_screen(runs)
    assert "No method for recognizing those goals was tested" in text and "2 choices of algorithm (ppo and sac)" in text
    assert meaning_of(metrics.SUCCESS) in text and "One seed cannot tell" in text


def test_every_metric_and_built_in_recognizer_has_a_meaning(run):
    fresh = run("env=minigrid_lava", "actor=planner", "recognizer=cost_difference", "rollout.episodes=2").metrics
    stored = [json.loads(path.read_text()) for path in REAL.parents[1].glob("**/summary.json")]
    names = {*metrics._KINDS, *metrics._TITLES, *metrics._DEFAULTS, *metrics.HEADLINES, *metrics.DETAILS}
    names |= {*fresh, *typing.get_args(Metric), *(name for summary in stored for name in summary.get("metrics", ()))}
    assert [name for name in names if meaning_of(name) == MEANINGS["other_metric"].format(metric=name)] == []
    assert {path.stem for path in (ROOT / "conf/recognizer").glob("*.yaml")} == {*MEANINGS["recognizers"], "none"}


def assert_explained_in_time(page, labels):
    """Each term is explained no later than in its first section, and each column's title is made of such terms."""
    explained, spellings = set(), {"env": "environment", "best rival": "leader"}
    for section in re.split("(?=<section|<details>\\s*<summary>Inter)", page.replace("<wbr>", "")):
        terms = {html.unescape(term) for term in re.findall("<div><dt>([^<]+)</dt> <dd>[^<]{10}", section)}
        known = explained | terms
        explained = known if section.startswith("<section") else explained
        for word in ("view", "prefix", "partial", "accuracy", "interval", "chance", "seed", "actor", "spread"):
            assert word in known or not re.search(rf"\b{word}s?\b(?!=)", text_of(section)), word
        for head in re.findall('<th scope="col"[^>]*>([^<]+)', section):
            for title in html.unescape(head).split(" · "):
                rest = spellings.get(title, title)
                for term in sorted(known | labels, key=len, reverse=True):
                    rest = re.sub(rf"(?<!\w){re.escape(term)}s?(?!\w)", "", rest)
                assert re.fullmatch(r"(\d+%|all|by|its|[ ,])*", rest), title


def test_each_term_and_column_is_explained_where_it_first_appears(runs):
    rng = np.random.default_rng(0)
    for name, world, jitter in [(name, world, jitter) for name in "ab" for world in "xy" for jitter in (0, 1)][1:]:
        values = {
            metric: rng.random() for metric in (*metrics.DETAILS, *metrics._DEFAULTS) if "accuracy/" not in metric
        }
        typed = {"recognizer.name": name, "env.name": world, "noise.jitter": jitter}
        made_up(runs, rng.random(), typed, metrics=values, recognizer_reads=["states"])
    page = page_of(runs, "--name", "tie rate=draws", "--name", "prefix/50=early", "--name", "noise.jitter=wobble")
    assert_explained_in_time(page, {"a", "b"})
    assert f"<dt>draws</dt> <dd>{meaning_of('tie_rate')}" in page and page.count("<dt>interval</dt>") == 1


def test_a_scoreboard_explains_its_terms_too(tmp_path):
    made = MadeUpBenchmark(tmp_path)
    for part in ("one", "two"):
        made.job(part, "ours", right(8))
        made.job(part, "theirs", right(4))
    page, markdown = (file.read_text() for file in made.board(metrics=["accuracy", "spread", "hit_rate"]).files[:2])
    assert_explained_in_time(page.partition("<body>")[2], {"ours", "theirs"})
    assert f"spread: {meaning_of('spread')}" in markdown


def test_a_term_in_a_folded_section_is_explained_again_and_code_uses_no_terms():
    glossary = Glossary("report", {})
    assert not glossary.new_terms('<code>seed</code><p class="view">cost_<wbr>difference train.seed</p>')
    assert list(glossary.new_terms("<p>Prefixes, or a Prefix</p>", is_folded=True))[-2:] == ["view", "prefix"]
    assert "prefix" in glossary.new_terms("prefix") and not glossary.new_terms("prefix view")


def answering(runs, answers, typed=None, **columns):
    """A run with an episode for each of these answers to the goal `door`. None is a tie of ten."""
    credit = [0.1 if answer is None else float(answer == "door") for answer in answers]
    folder = made_up(runs, [0, 0], typed, files={})
    table = {"episode": range(len(answers)), "goal": '"door"', "mode": "prefix", "fraction": 0.5, "credit": credit}
    table |= {"predicted": [answer and json.dumps(answer) for answer in answers], "ties": 1, 'score."door"': 0.5}
    pd.DataFrame(table | columns).to_parquet(folder / "recognition/queries.parquet")


def missed_in(runs):
    return missed_goals(Findings(*collect([runs], False), ReportOptions()).groups, PARTIAL_VIEWS)


def test_a_goal_that_is_nearly_always_missed_is_pointed_out_with_what_it_is_taken_for(runs):
    answering(runs, ["<desk>"] * 15 + ["sofa"] * 4 + ["door"])
    page = page_of(runs)
    sentence = "graql nearly always misses the goal door, and most often takes it for the goal <desk>."
    assert sentence in text_of(page.partition("</section>")[0]) and "<desk>" not in page
    assert re.search(r"to 75% of those queries. Its accuracy on them is 0.05 \[.*\], over 20 episodes", text_of(page))


@pytest.mark.parametrize(
    ("answers", "columns", "wanted"),
    [
        (["desk"] * 10, {}, [(None, "desk")]),
        (["desk"] * 9, {}, []),
        (["desk"] * 70 + ["door"] * 30, {}, []),
        (["desk"] * 40, {"episode": [0, 1, 2, 3] * 10}, []),
        (["desk"] * 40, {"subject": ["one", "two"] * 20}, []),
        (["door", "desk"] * 20, {"episode": np.arange(40) // 2, "fraction": [0.5, 1.0] * 20}, []),
        (["desk", "door"] * 20, {"episode": np.arange(40) // 2, "fraction": [0.5, 1.0] * 20}, [(None, "desk")]),
        ([None] * 20, {}, [(None, None)]),
        (["desk", "door"] * 20, {"mode": ["prefix", "subset"] * 20}, [("prefix", "desk")]),
    ],
)
def test_a_missed_goal_needs_enough_independent_evidence(runs, answers, columns, wanted):
    answering(runs, answers, **columns)
    assert [(each.mode, each.taken_for) for each in missed_in(runs)] == wanted


def test_a_goal_that_one_of_the_pooled_recognizers_misses_is_laid_to_that_one(runs):
    answering(runs, ["door"] * 20, {"recognizer.name": "good"})
    answering(runs, ["desk"] * 20, {"recognizer.name": "poor"})
    assert "<strong>poor</strong>" in (page := page_of(runs, "--pool", "recognizer")) and "<strong>good" not in page


def test_other_episodes_add_to_the_evidence_but_other_seeds_of_a_recognizer_do_not(runs):
    for seed in range(3):
        answering(runs, ["desk"] * 5, {"recognizer.seed": seed})
    assert not missed_in(runs)
    answering(runs, ["desk"] * 5, {"seed": 1})
    assert [each.accuracy.n for each in missed_in(runs)] == [10]


@pytest.mark.parametrize("count", range(1, 23, 3))
def test_the_pieces_of_a_wide_table_have_every_column_once(count):
    header = [str(number) for number in range(2 + count)]
    pieces = Table(header, [header], 2).in_pieces()
    assert [title for piece in pieces for title in piece.header[2:]] == header[2:]
    assert all(piece.rows == [piece.header] and len(piece.header) <= 2 + MOST_COLUMNS for piece in pieces)
