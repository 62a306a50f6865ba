"""The benchmark `block_words`, on three made-up scenarios in the authors' layout."""

import random

import numpy as np
import pandas as pd
import pytest
from block_towers import DOMAIN, on_the_table, tower
from support import cli

from gr_runner.benchmarks.built_in import block_words
from gr_runner.benchmarks.built_in._block_words_fit import beliefs, fitted_model
from gr_runner.benchmarks.built_in._block_words_scenarios import read_scenario
from gr_runner.benchmarks.record import Folders, Part
from gr_runner.errors import UserError
from gr_runner.recognition.symbolic.actor_model import ActorModel

SCRIPT = """# action_dict["1-1"] = ["(pick-up t)"]
action_dict["1-1"] = ["(pick-up r)", "(stack r t)",  # A comment
                      "(pick-up a)", "(stack a r)"]
goal_space_dict["1-1"] = ["rat", "art", "at"]
action_dict["1-2"]= ["(pick-up a)", "(stack a t)"]
goal_space_dict["1-2"] = ["tar", "at", "rat"]
action_dict["4-1"] = ["(pick-up t)", "(stack t a)", "(unstack t a)", "(put-down t)",
                      "(pick-up a)", "(stack a t)", "(pick-up r)", "(stack r a)"]
goal_space_dict["4-1"] = ["art", "at", "rat"]
"""
PEOPLE = {
    "1_1": [[0.3, 0.3, 0.4], [0.1, 0.8, 0.1], [0, 1, 0]],
    "1_2": [[0.2, 0.5, 0.3], [0, 0.6, 0.4]],
    "4_1": [[0.3, 0.4, 0.3], [0.2, 0.6, 0.2], [0.2, 0.5, 0.3], [0, 0.5, 0.5], [0, 0, 1]],
}


def judgements_of(name):
    return f"{block_words.JUDGEMENTS}/{name}.csv"


@pytest.fixture
def source(tmp_path):
    texts = {block_words.DOMAIN: DOMAIN, block_words.SCRIPT: SCRIPT}
    for name, rows in PEOPLE.items():
        texts[block_words.PROBLEMS[name]] = on_the_table("art")
        texts[judgements_of(name)] = "".join(f"{number:e}\n" for number in np.ravel(rows))
    for path, text in texts.items():
        (tmp_path / "source" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "source" / path).write_text(text)
    return tmp_path / "source"


def scenario_of(source, name):
    paths = block_words.DOMAIN, block_words.PROBLEMS[name], block_words.SCRIPT, judgements_of(name)
    return read_scenario(name, *(source / path for path in paths))


def condition_of(source, name, folder="converted"):
    (condition,) = block_words.read(Part(name), Folders(source, source.parent / folder, source.parent / "root"))
    return condition


def test_a_scenario_has_its_words_actions_and_the_word_that_was_built(source):
    scenario = scenario_of(source, "1_1")
    assert scenario.candidates == (tower("rat"), tower("art"), tower("at"))
    assert scenario.goal == tower("art")
    assert scenario.actions == ("(start)", "(pick-up r)", "(stack r t)", "(pick-up a)", "(stack a r)")


def test_a_job_compares_each_judgement_with_the_belief_under_constants_fitted_on_the_other_scenarios(source, run):
    condition = condition_of(source, "4_1")
    result = run(
        *condition.overrides, "recognizer=inverse_planning", *condition.recognizer_overrides["inverse_planning"]
    )
    model = fitted_model([scenario_of(source, "1_1"), scenario_of(source, "1_2")])
    expected = np.corrcoef(beliefs(scenario_of(source, "4_1"), model).ravel(), np.ravel(PEOPLE["4_1"]))[0, 1]
    assert result.metrics["recognition/human_correlation/all"] == pytest.approx(expected)
    assert len(pd.read_parquet(result.directory / "recognition/queries.parquet")) == 5


def test_the_constants_of_a_scenario_do_not_depend_on_its_own_judgements(source):
    before = {name: condition_of(source, name, f"before {name}").recognizer_overrides for name in ("1_1", "1_2")}
    (source / judgements_of("1_2")).write_text("1\n0\n0\n" * 2)
    assert condition_of(source, "1_2", "same").recognizer_overrides == before["1_2"]
    assert condition_of(source, "1_1", "other").recognizer_overrides != before["1_1"]
    assert fitted_model([]) != ActorModel()  # The defaults have seen every real scenario.


def test_the_fit_finds_the_beliefs_of_a_known_model(source):
    true = ActorModel(beta=2, slip=0.3, goal_change=0.2, nearness=1)
    scenarios = [scenario_of(source, name) for name in PEOPLE]
    scenarios = [each._replace(judgements=tuple(map(tuple, beliefs(each, true)))) for each in scenarios]
    assert beliefs(scenarios[2], fitted_model(scenarios)) == pytest.approx(beliefs(scenarios[2], true), abs=0.01)


@pytest.mark.parametrize(
    ("path", "old", "new", "cause"),
    [
        (block_words.SCRIPT, '\naction_dict["1-1"]', '\naction_dict["1-9"]', "action_dict needs one list"),
        (block_words.SCRIPT, '"(stack r t)"', 'run("stack")', "action_dict needs one list"),
        (block_words.SCRIPT, '"(stack r t)"', '"(stack t r)"', r"\(stack t r\) cannot be taken"),
        (block_words.SCRIPT, '"rat", "art"', '"rat", "tar"', "they build 0"),
        (block_words.SCRIPT, '"rat", "art"', '"art", "art"', "different towers"),
        (block_words.SCRIPT, '"rat", "art"', '"cat", "art"', "'c' is no object"),
        (block_words.DOMAIN, "(define", "((define", "never closed"),
        (block_words.PROBLEMS["1_1"], "(clear a)", "(clean a)", "clean"),
        (judgements_of("1_1"), "8.000000e-01\n", "", "has 8 numbers"),
        (judgements_of("1_1"), "8.000000e-01", "nan", "sum to 1"),
        (judgements_of("1_1"), "8.000000e-01", "0,8", "'0,8'"),
    ],
)
def test_a_damaged_file_is_named_with_the_cause(source, path, old, new, cause):
    (source / path).write_text((source / path).read_text().replace(old, new, 1))
    with pytest.raises(UserError, match=f"(?s){path}.*{cause}.*Restore the file"):
        scenario_of(source, "1_1")


def test_a_missing_file_is_named(source):
    (source / block_words.PROBLEMS["1_2"]).unlink()
    with pytest.raises(UserError, match=r"scenario-1-2\.pddl: No such file"):
        condition_of(source, "1_1")


def test_a_garbled_script_is_read_or_refused(source):
    rng = random.Random(0)
    for _ in range(200):
        place = rng.randrange(len(SCRIPT) // 2)
        garbled = SCRIPT[:place] + rng.choice(["", *'"[](),#= \n\0éa']) + SCRIPT[place + rng.randrange(3) :]
        (source / block_words.SCRIPT).write_text(garbled, "utf-8")
        try:
            assert scenario_of(source, "1_1").goal == tower("art")
        except UserError as error:
            assert "Restore the file" in str(error)


@pytest.mark.slow
def test_the_command_scores_the_scenarios_that_a_source_has(source, tmp_path):
    places = ["--source", str(source), "--out", str(tmp_path / "out"), f"output_root={tmp_path / 'root'}"]
    status, output = cli("benchmark", "block_words", *places, "hydra/launcher=basic")
    assert status == 0, output
    table = pd.read_csv(tmp_path / "out/scoreboard.csv").query("part == 'all' and metric == 'human_correlation'")
    assert dict(zip(table["recognizer"], table["queries"], strict=True)) == {
        "inverse_planning": 10,
        "cost_difference": 10,
    }
