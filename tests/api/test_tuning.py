"""`gr_runner.tune` with a recognizer object."""

import numpy as np
import pytest
from hydra.types import RunMode
from tuning_plugins import Knob

import gr_runner
from gr_runner.api.arguments import composer_of
from gr_runner.config.composing.overrides import key_of
from gr_runner.experiments.sweeps.grid import grid_of
from gr_runner.experiments.tuning.lookup import searches_behind

ROOM = ["env=map", 'env.map="S....\n.....\n....."', "env.goals=[[4,0],[0,2]]", "rollout.episodes=2", "noise=epsilon"]
ROOM += ["observe.fractions=[1]", "observe.modes=[prefix]", "video.episodes=0"]


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
def test_a_tuned_object_drops_into_the_sweep(workers, tmp_path, capfd):
    study, given = [*ROOM, "noise.epsilon=0.5,0.6", "seed=0,1", f"output_root={tmp_path}"], Knob()
    searched = [*study, "recognizer=mirroring", "recognizer.knob=1,3"]
    tuned = gr_runner.tune(searched, recognizer=given, workers=workers, quiet=True)
    assert capfd.readouterr() == ("", "")
    assert (tuned.values, tuned.overrides) == ({"recognizer.knob": 3}, ["recognizer.knob=3"])
    assert (tuned.recognizer.knob, given.knob) == (3, 0)
    trials = tuned.trials.set_index("recognizer.knob")
    assert trials["value"].to_dict() == {0: 0.5, 1: 0.5, 3: 1}
    assert np.array_equal(trials.filter(like="noise.epsilon").mean(axis=1), trials["value"])
    assert "Best: knob=3" in tuned._repr_html_()

    one = [*ROOM, "noise.epsilon=0.5", f"output_root={tmp_path}"]
    runs = gr_runner.sweep([*one, "recognizer=mirroring"], recognizer=tuned.recognizer).runs.set_index("recognizer")
    assert runs.loc["Knob", "recognition/accuracy/all"] == 1
    assert searches_behind([runs.loc["Knob", "folder"]]) == [tuned.directory]
    assert searches_behind([gr_runner.run(one, recognizer=given).directory]) == []


def test_a_search_is_behind_a_run_whose_seed_draws_other_goals(tmp_path):
    study = [each for each in ROOM if not each.startswith("env.goals")]
    study += ["env.random_goals=2", "noise.epsilon=0.5", f"output_root={tmp_path}"]
    tuned = gr_runner.tune([*study, "recognizer.knob=3,4"], recognizer=Knob(3), trials=1, quiet=True)
    assert searches_behind([gr_runner.run(study, recognizer=tuned.recognizer).directory]) == [tuned.directory]


class Edited(Knob):
    pass


@pytest.mark.slow
def test_a_search_is_not_behind_another_study_or_other_code_with_the_same_value(tmp_path):
    def behind(recognizer, *epsilons, further=()):
        jobs = [[*ROOM, f"noise.epsilon={epsilon}", f"output_root={tmp_path}", *further] for epsilon in epsilons]
        return searches_behind(gr_runner.run(job, recognizer=recognizer, quiet=True).directory for job in jobs)

    searched = [*ROOM, "noise.epsilon=0.5,0.6", f"output_root={tmp_path}", "recognizer.knob=1,3"]
    tuned = gr_runner.tune(searched, recognizer=Knob(), quiet=True)
    assert behind({"ours": tuned.recognizer}, 0.5, further=["seed=4", "rollout.episodes=3"]) == [tuned.directory]
    assert behind(Knob(3), 0.5, 0.6, 0.7) == [tuned.directory]
    assert behind(Knob(3), 0.5, 0.7) == []
    assert behind(Knob(3), 0.5, further=["env.goals=[[4,0],[4,2]]"]) == []
    assert behind({"Knob": Edited(3)}, 0.5) == []


def test_an_outside_methods_name_goes_to_no_other_recognizer_beside_an_object():
    composer = composer_of(None, False, Knob())
    typed = ["recognizer=nearest_goal,command,Knob", "recognizer.name=theirs", "recognizer.knob=3"]
    jobs = grid_of(composer, composer.compose(composer.rewrite(typed, multirun=True), RunMode.MULTIRUN)).jobs
    assert [list(map(key_of, job.overrides[1:])) for job in jobs] == [[], ["recognizer.name"], ["recognizer.knob"]]


def test_mistakes_are_refused_before_any_work(tmp_path):
    typed = [*ROOM, f"output_root={tmp_path}", "recognizer.knob=1,3"]
    with pytest.raises(gr_runner.UserError, match="one object"):
        gr_runner.tune(typed, recognizer=[Knob(), Knob(2)])
    with pytest.raises(gr_runner.UserError, match="whole number from 1"):
        gr_runner.tune(typed, recognizer=Knob(), trials=2.5)
    assert not list(tmp_path.iterdir())
