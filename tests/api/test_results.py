"""`load_results` and `show`, and how they display themselves."""

import json
import shutil

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_runs import MadeUpBenchmark, made_up, right
from support import TESTS

import gr_runner
from gr_runner.api.result_rows import _jobs_with_swept_values
from gr_runner.cli.main import main
from gr_runner.storage.sweep_index import ListedJob, SweepIndex

FIXTURES = TESTS / "fixtures"
ACCURACY = "recognition/accuracy/all"
STUDY = """# @package _global_
pairs:
  "0.10": [noise=none, rollout.episodes=1]
  two words: [noise=none, rollout.episodes=2]
"""


@pytest.fixture(scope="module")
def sweep(root, tmp_path_factory):
    """The second value of `observe.sensor_noise` is refused."""
    own = tmp_path_factory.mktemp("study")
    (own / "experiment").mkdir()
    (own / "experiment/study.yaml").write_text(STUDY)
    keys = ["experiment=study", "pair=all", "observe.sensor_noise=0,-0.5", "recognizer=cost_difference"]
    keys += ["env=minigrid_lava", "actor=planner", "video.episodes=0", "observe.fractions=[0.05,1]"]
    main(["--config-dir", str(own), "-m", *keys, f"output_root={root}", f"hydra.sweep.dir={own / 'first'}"])
    return (own / "first").rename(own / "moved")


def test_each_job_has_a_row_with_its_values_as_they_were_typed(sweep):
    runs = gr_runner.load_results(sweep).runs
    keys = list(runs.columns[: runs.columns.get_loc("status")])
    assert set(keys) == {"pair", "observe.sensor_noise", "rollout.episodes"}
    assert sorted(runs[["pair", "observe.sensor_noise", "status"]].itertuples(index=False, name=None)) == [
        ("0.10", -0.5, "refused"),
        ("0.10", 0, "finished"),
        ("two words", -0.5, "refused"),
        ("two words", 0, "finished"),
    ]
    for _, row in runs.iterrows():
        if row.status == "refused":
            assert "sensor_noise" in row.error and pd.isna(row[ACCURACY])
        else:
            stored = json.loads((sweep / row.folder / "summary.json").read_text())["metrics"]
            assert row[ACCURACY] == stored[ACCURACY] and row["rollout.episodes"] == (1 if row.pair == "0.10" else 2)


def test_queries_have_their_runs_keys_and_the_tied_goals(sweep):
    results = gr_runner.load_results(sweep)
    queries, runs = results.queries, results.runs.query("status == 'finished'")
    assert dict(queries.groupby("pair").credit.mean()) == pytest.approx(dict(runs.set_index("pair")[ACCURACY]))
    assert queries.ties.max() > 1 and (queries.tied_goals.map(len) == queries.ties).all()
    for _, query in queries.iterrows():
        assert query.credit == pytest.approx((query.goal in query.tied_goals) / query.ties)
        assert query.ties > 1 or query.tied_goals == (query.predicted,)
    beliefs = results.beliefs(runs.query("pair == 'two words'"), episodes=[1, 2])
    assert set(beliefs.pair) == {"two words"} and set(beliefs.episode) == {1, 2}


def test_runs_from_several_folders_with_one_that_failed(tmp_path):
    folders = [made_up(tmp_path, 0.5, {"seed": 1}), made_up(tmp_path, 0.7, {"noise.jitter": 0.25, "seed": 1})]
    folders.append(made_up(tmp_path, 0, {"seed": 2}, status="failed", error="No <b>memory</b>."))
    results = gr_runner.load_results([*folders, folders[0]])
    assert results.runs.seed.tolist() == [1, 1, 2] and results.runs["noise.jitter"][1] == 0.25
    assert results.runs.status.tolist() == ["finished", "finished", "failed"] and results.directory is None
    assert "No &lt;b&gt;memory" in results._repr_html_()
    assert repr(gr_runner.load_results(tmp_path)) == f"<Results: 3 runs, 1 unfinished, in {tmp_path}>"


def test_a_key_that_is_named_like_a_column_of_the_queries(tmp_path):
    for mode in ("quick", "full"):
        made_up(tmp_path, 0.5, {"mode": mode})
    queries = gr_runner.load_results(tmp_path).queries
    assert set(queries["mode"]) == {"prefix"} and set(queries["run.mode"]) == {"quick", "full"}


def test_runs_of_an_edited_class_are_told_apart(tmp_path):
    for digest in "ab":
        made_by = {"given": {"software": {}, "recognizer": {"mine.py": digest}}, "opened": {}}
        made_up(tmp_path, 0.5, {"recognizer.name": "mine"}, made_by=made_by)
    assert gr_runner.load_results(tmp_path).runs.version.tolist() == ["mine (version 1)", "mine (version 2)"]


def test_the_display_names_the_winner_as_text_and_stays_short(tmp_path):
    for number in range(20):
        made_up(tmp_path, number / 20, {"recognizer.name": f"<i>{number}", "seed": 0})
    shown = gr_runner.load_results(tmp_path)._repr_html_()
    assert "<b>&lt;i&gt;19 " in shown and "<i>" not in shown and "leaves out the last 5 rows" in shown


def test_a_benchmark_has_parts_and_shows_the_scoreboards_verdict(tmp_path):
    benchmark = MadeUpBenchmark(tmp_path)
    for part in "ab":
        benchmark.job(part, "good", right(10))
        benchmark.job(part, "bad", right(2))
    benchmark.add("a", "unfit", refusal="It needs actions.")
    board, results = benchmark.board(), gr_runner.load_results(tmp_path)
    assert results.runs.part.tolist() == list("aabba") and results.runs.error.iloc[-1] == "It needs actions."
    assert dict(results.queries.groupby("recognizer").credit.mean()) == {"good": 1, "bad": 0.2}
    headline = results._repr_html_().partition("<b>")[2].partition("</b>")[0]
    assert "good leads" in headline and headline in board.text


@pytest.mark.parametrize("fixture", ["v1/scored", "v2/linked", "v3/log", "v3/tracks"])
def test_the_queries_of_earlier_releases_have_their_step_counts(fixture):
    queries = gr_runner.load_results(FIXTURES / fixture).queries.set_index(["episode", "mode", "fraction"])
    data = gr_runner.load_dataset(FIXTURES / fixture)
    for query in data.queries():
        row = queries.loc[query.episode, query.mode, query.fraction]
        assert (row.steps_seen, row.episode_length) == (len(query.observation), len(data.full_view(query.episode)))


@given(st.integers(), st.floats(allow_nan=False), st.text("ab =,.019[(", min_size=1).map(str.strip).filter(bool))
def test_swept_values_are_read_back_from_a_jobs_name(seed, jitter, pair):
    job = ListedJob(f"pair={pair} seed={seed} noise.jitter={jitter}", TESTS, "Refused.")
    ((_, values),) = _jobs_with_swept_values(TESTS, SweepIndex([job], "", "", ["pair", "seed", "noise.jitter"]))
    assert values == {"pair": pair, "seed": seed, "noise.jitter": jitter}


def test_show_displays_the_picture_and_the_answers_and_writes_only_when_asked(tmp_path):
    folder = shutil.copytree(FIXTURES / "v3/tracks", tmp_path / "run")
    before = sorted(tmp_path.rglob("*"))
    shown = gr_runner.show(folder, episode=1, view="prefix/50")
    assert sorted(tmp_path.rglob("*")) == before and shown._repr_png_().startswith(b"\x89PNG")
    assert repr(shown).startswith("Episode 1") and "data:image/png" in shown._repr_html_()
    assert "prefix/100</td>" in shown._repr_html_()
    assert gr_runner.show(folder, 1, "prefix/50", out=tmp_path / "a.png").png == (tmp_path / "a.png").read_bytes()


def test_show_takes_results_for_their_folder_and_asks_for_one_run_of_a_sweep(sweep):
    with pytest.raises(gr_runner.UserError, match="holds several runs"):
        gr_runner.show(gr_runner.load_results(sweep))
