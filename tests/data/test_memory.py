"""Memory follows the episode, not the dataset, and what is read piece by piece is what would be read at once."""

import copy
import dataclasses
import pickle
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from support import plan, queries_of

import gr_runner
from gr_runner.data import view_cache, writer
from gr_runner.data.compare import first_difference
from gr_runner.data.export import export
from gr_runner.evaluation import scoring
from gr_runner.evaluation.dataset_problems import problems_of
from gr_runner.evaluation.evaluation import Evaluation
from gr_runner.evaluation.scoring import answer_problems
from gr_runner.recognition.prepared import PreparedRecognizer, beliefs_of
from gr_runner.storage.migrations.datasets import verify_dataset

STEPS, PICTURE = 24, (32, 32, 4)
EPISODE_BYTES = STEPS * 32 * 32 * 4
FEW, MANY = 8, 32
GOALS = [(5.0, 0.0), (0.0, 5.0)]
SEEN = ["observe.fractions=[0.5,1]", "observe.modes=[prefix,subset]"]
POOLS = []
"""Arrow's memory pools must outlive their buffers, so they are kept here."""


def filmed(count):
    rng = np.random.default_rng(0)
    for episode in range(count):
        goal = GOALS[2 * episode // count]
        places = np.linspace((0, 0), goal, STEPS + 1) + rng.normal(0, 2, (STEPS + 1, 2))
        states = {"observation": rng.integers(256, size=(STEPS + 1, *PICTURE), dtype=np.uint8), "achieved_goal": places}
        yield gr_runner.Trajectory(states, actions=rng.random((STEPS, 1)), rewards=np.zeros(STEPS), goal=goal)


def write(folder, episodes, group_bytes=EPISODE_BYTES):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "_BYTES_PER_ROW_GROUP", group_bytes)
        gr_runner.write_dataset(folder, episodes, overrides=SEEN)
    return folder


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {count: write(tmp_path_factory.mktemp("filmed") / "data", filmed(count)) for count in (FEW, MANY)}


@pytest.fixture
def little_room(monkeypatch):
    monkeypatch.setattr(view_cache, "_MAX_BYTES_FOR_PICTURES", 4 * EPISODE_BYTES)


def peak_bytes(work):
    """The peak memory of Python, NumPy and Arrow together."""
    usual = pa.default_memory_pool()
    POOLS.append(pa.proxy_memory_pool(usual))
    pa.set_memory_pool(POOLS[-1])
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] + POOLS[-1].max_memory()
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(usual)


def assert_flat(work, folders):
    work(folders[FEW], 0)  # Its imports are made.
    few, many = (peak_bytes(lambda count=count: work(folders[count], count)) for count in (FEW, MANY))
    assert few > EPISODE_BYTES and many - few < (MANY - FEW) * EPISODE_BYTES / 4


READINGS = {
    "one": lambda data: data.trajectory(5),
    "each": lambda data: [len(episode) for episode in data],
    "views": lambda data: [view.states["observation"].sum() for view in data.observations()],
    "false views": lambda data: [len(query.observation.states) for query in data.observed(outliers=0.1).queries()],
    "comparison": lambda data: first_difference(data, data.observed()),
}


@pytest.mark.usefixtures("little_room")
@pytest.mark.parametrize("reading", READINGS)
def test_reading_takes_no_more_memory_for_more_episodes(reading, folders):
    assert_flat(lambda folder, _: READINGS[reading](gr_runner.load_dataset(folder)), folders)


def test_checking_the_digest_of_format_1_takes_no_more_memory_for_more_episodes(folders):
    def check(folder, _):  # Without the later optional columns, both formats hash the same values.
        verify_dataset(folder, {**gr_runner.load_dataset(folder).manifest, "format_version": 1})

    assert_flat(check, folders)


@pytest.mark.parametrize("kind", ["npz", "minari", pytest.param("csv", marks=pytest.mark.slow)])
def test_an_export_takes_no_more_memory_for_more_episodes(kind, folders, tmp_path):
    assert_flat(lambda folder, count: export(gr_runner.load_dataset(folder), kind, tmp_path / str(count)), folders)


@pytest.mark.usefixtures("little_room")
@pytest.mark.parametrize("scores_steps", [True, False])
def test_scoring_takes_no_more_memory_for_more_episodes(scores_steps, folders, monkeypatch):
    monkeypatch.setattr(PreparedRecognizer, "scores_steps", scores_steps)
    checked = plan(f"data.path={folders[FEW]}", "recognizer=nearest_goal").recognition

    def score(folder, _):
        problems = problems_of(gr_runner.load_dataset(folder), checked.setup, None, 0)
        evaluation = Evaluation(answer_problems(checked, problems, shown=[0]))
        assert evaluation.queries.stepwise and len(evaluation.beliefs[0].steps) == STEPS

    assert_flat(score, folders)


def test_scores_are_the_same_in_portions(folders, run, request):
    job = [f"data.path={folders[MANY]}", "recognizer=nearest_goal", "observe.outliers=0.2"]
    job.append("assume.goals=[[5,0],[1,1]]")  # The other goal's views get a doubt.
    whole = run(*job)
    request.getfixturevalue("little_room")
    portioned = run(*job)
    assert queries_of(whole).equals(queries_of(portioned)) and queries_of(whole)["credit"].nunique() > 1
    expected, found = ({k: v for k, v in each.metrics.items() if "seconds" not in k} for each in (whole, portioned))
    assert expected == found and "recognition/convergence/all" in found


def test_views_that_are_read_late_are_ordinary_views_in_a_list(folders, request):
    data = gr_runner.load_dataset(folders[FEW]).observed(outliers=0.1, step_numbers=False)
    held = data.observations()
    request.getfixturevalue("little_room")
    late = data.observations()
    assert type(late) is list and "states" in vars(held[-1]) and "states" not in vars(late[-1])
    for row in np.random.default_rng(0).permutation(len(held)):
        view = late[row]
        assert not view.states["observation"].flags.writeable
        for same in (view, copy.deepcopy(view), pickle.loads(pickle.dumps(view)), dataclasses.replace(view)):
            assert isinstance(same, gr_runner.Observation)
            assert np.array_equal(same.flatten(), held[row].flatten()) and np.array_equal(same.steps, held[row].steps)


def test_a_difference_is_found_wherever_the_row_groups_end(folders, tmp_path):
    recorded, episodes = gr_runner.load_dataset(folders[FEW]), list(filmed(FEW))
    regrouped = write(tmp_path / "regrouped", episodes, group_bytes=3 * EPISODE_BYTES)
    assert first_difference(recorded, gr_runner.load_dataset(regrouped)) is None
    episodes[6] = dataclasses.replace(episodes[6], truncated=True)
    changed = gr_runner.load_dataset(write(tmp_path / "changed", episodes, group_bytes=3 * EPISODE_BYTES))
    assert first_difference(recorded, changed).startswith(f"episode 6, step {STEPS - 1}: truncated in steps.parquet")
    shorter = gr_runner.load_dataset(write(tmp_path / "shorter", list(filmed(FEW))[:-1]))
    assert first_difference(recorded, shorter).startswith("episode 7: ")
    assert first_difference(shorter, recorded).startswith("episode 7: ")


def test_a_long_episode_s_belief_comes_from_one_pass_along_it(tmp_path, monkeypatch):
    walks = [np.linspace(GOALS[1], GOALS[0], 1500), np.linspace(GOALS[0], GOALS[1], 2100)]
    episodes = [gr_runner.Trajectory(walk, goal=goal) for walk, goal in zip(walks, GOALS, strict=True)]
    data = gr_runner.load_dataset(write(tmp_path / "long", episodes))
    checked = plan(f"data.path={data.folder}", "recognizer=nearest_goal")
    with monkeypatch.context() as patch:
        patch.setattr(scoring, "check_prefixes", lambda *_: None)
        patch.delattr(scoring.prefixes, "by_score")
        beliefs = Evaluation(answer_problems(checked.recognition, checked.problems, shown=[0, 1])).beliefs
    for episode, walk in enumerate(walks):
        belief = beliefs[episode]
        assert belief.steps[[0, -1]].tolist() == [0, len(walk) - 2] and len(belief.steps) >= 32
        prefixes = [gr_runner.types.part_of(data.full_view(episode), slice(step + 1)) for step in belief.steps]
        scores = checked.recognition.prepare().scores(prefixes)
        assert belief.weights == pytest.approx(beliefs_of(scores, are_posteriors=False))
