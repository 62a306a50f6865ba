"""The problem's measures in whole runs."""

import math

import block_towers
import numpy as np
import pytest
from support import REPOSITORY, plan, summary

import gr_runner
from gr_runner.envs.pddl import Pddl
from gr_runner.evaluation.measures import graphs
from gr_runner.evaluation.measures.metrics import DECEPTIVE_POINT, DISTINCTIVENESS, problem_metrics
from gr_runner.experiments.runs.sharing import SharedRecordings
from gr_runner.planning import distinctiveness
from gr_runner.types import take_states

CORRIDOR = ["env=map", 'env.map="S......\n#######"', "env.goals=[[2,0],[4,0],[6,0]]", "noise=none"]
TRACKS = REPOSITORY / "examples/tracks"


def measures(result):
    return {name: value for name, value in result.metrics.items() if name.startswith("problem/")}


@pytest.fixture(scope="module")
def corridor(run):
    return run(*CORRIDOR, "rollout.episodes=1")


def test_a_goal_on_the_way_to_another_never_leads_alone(corridor):
    assert measures(corridor) == pytest.approx({DISTINCTIVENESS: 4, DECEPTIVE_POINT: (1 + 1 + 4 / 6) / 3})


def test_stored_episodes_are_measured_on_the_assumed_candidates_and_their_true_states(corridor, run):
    keys = ["recognizer=nearest_goal", "assume.goals=[[2,0],[6,0]]", "observe.sensor_noise=3"]
    result = run(f"data.path={corridor.directory}", *keys)
    assert measures(result) == pytest.approx({DISTINCTIVENESS: 2, DECEPTIVE_POINT: (1 + 2 / 6) / 2})


def test_the_deceptive_point_of_tracks_follows_the_answers_of_cost_difference(run, root):
    files = [
        f"data.path={TRACKS / 'tracks.csv'}",
        f"data.goals={TRACKS / 'goals.csv'}",
        f"env.map={TRACKS / 'hall.map'}",
    ]
    result = run(*files)
    data = gr_runner.load_dataset(result.directory)
    recognizer = gr_runner.load_recognizer([f"output_root={root}", *files, "recognizer=cost_difference"])
    shares = []
    for track in data:
        recognizer.reset()
        true = recognizer.goals.index(track.goal)
        answers = [recognizer.update(take_states(track.states, step)) for step in range(len(track) + 1)]
        deceptive = [step for step, scores in enumerate(answers) if (scores >= scores[true]).sum() > 1]
        shares.append(deceptive[-1] / len(track))
    assert 0 < result.metrics[DECEPTIVE_POINT] == pytest.approx(np.mean(shares))


def test_towers_of_blocks_share_the_building_of_their_common_base(tmp_path):
    texts = {"domain": block_towers.DOMAIN, "problem": block_towers.on_the_table("abcd")}
    for key, text in texts.items():
        (tmp_path / key).write_text(text)
    files, domain = ["env=pddl", *(f"env.{key}={tmp_path / key}" for key in texts)], Pddl.from_texts(*texts.values())
    goals, base = [block_towers.tower(word) for word in ("cba", "dba")], ["(pick-up b)", "(stack b a)"]

    def measured(name, *actions):
        episode = gr_runner.Trajectory(None, actions=list(actions), goal=goals[0])
        return problem_metrics(gr_runner.write_dataset(tmp_path / name, [episode], goals, files), domain, goals)

    assert measured("whole", *base, "(pick-up c)", "(stack c b)") == {DISTINCTIVENESS: 2, DECEPTIVE_POINT: 0.5}
    assert measured("with a gap", *base, "(stack c b)", "(pick-up d)") == {DISTINCTIVENESS: 2}


def test_a_problem_file_has_no_deceptive_point_since_it_may_skip_actions(tmp_path, run):
    goals = [block_towers.tower(word) for word in ("cba", "dba")]
    template = block_towers.on_the_table("abcd").replace("(and))", "(and <HYPOTHESIS>))")
    texts = {"domain.pddl": block_towers.DOMAIN, "template.pddl": template, "obs.dat": "(pick-up b)"}
    for name, text in {**texts, "hyps.dat": "\n".join(goals), "real_hyp.dat": goals[0]}.items():
        (tmp_path / name).write_text(text)
    result = run(f"data.path={tmp_path}", "recognizer=landmarks", "observe.modes=[prefix]", "observe.fractions=[0.5]")
    assert measures(result) == {DISTINCTIVENESS: 2} and summary(result.directory)["warnings"] == []


def test_a_failure_of_the_measures_is_only_a_warning(corridor, run, monkeypatch):
    monkeypatch.setattr("gr_runner.evaluation.measures.metrics.graph_of", lambda *_, **__: np.empty(2**60, bool))
    result = run(f"data.path={corridor.directory}", "recognizer=nearest_goal")
    assert measures(result) == {} and "recognition/accuracy/all" in result.metrics
    assert "measures could not be computed" in summary(result.directory)["warnings"][0]


def test_a_measure_past_its_limit_is_left_out(corridor, monkeypatch):
    data, domain = gr_runner.load_dataset(corridor.directory), plan(*CORRIDOR).domain
    assert problem_metrics(data, domain, data.goals[:1]) == {}
    assert problem_metrics(data, domain.model_copy(update={"wrappers": ["any"]}), data.goals) == {}
    monkeypatch.setattr(distinctiveness, "_MOST_NODES_TIMES_SEARCHES", 13)
    assert list(problem_metrics(data, domain, data.goals)) == [DECEPTIVE_POINT]
    monkeypatch.setattr(graphs, "_MOST_NODES_TIMES_GOALS", 14 * 3 - 1)
    assert problem_metrics(data, domain, data.goals) == {}


def test_a_domain_without_shortest_paths_has_no_measures(feints):
    assert measures(feints) == {}


def test_jobs_of_a_sweep_measure_the_same_problem_once(tmp_path):
    shared = SharedRecordings(tmp_path / "notes")
    found = [shared.measured_once(inputs, lambda n=n: {"n": n * math.pi}) for n, inputs in enumerate("aba", start=1)]
    assert found == [{"n": math.pi}, {"n": 2 * math.pi}, {"n": math.pi}]
