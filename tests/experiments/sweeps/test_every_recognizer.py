import re

import pytest
from support import REPOSITORY

from gr_runner.cli.main import main

EXAMPLES = REPOSITORY / "examples"
TRACKS = [f"data.path={EXAMPLES}/tracks/tracks.csv", f"data.goals={EXAMPLES}/tracks/goals.csv"]
EVENTS = [f"data.path={EXAMPLES}/events/kitchen.csv", "data.folds=3"]
PDDL = ["env=pddl", *(f"env.{key}={EXAMPLES}/pddl/{key}.pddl" for key in ("domain", "problem")), "env.random_goals=2"]
ON_POSITIONS = {"cost_difference", "inverse_planning", "mirroring", "nearest_goal"}


@pytest.fixture
def dry_run(root, capsys):
    def dry_run(*overrides, status=0):
        assert main(["-m", *overrides, "dry_run=true", f"output_root={root}"]) == status
        return re.findall(r"^\d+ +recognizer=(\w+)", capsys.readouterr().out, re.MULTILINE)

    return dry_run


@pytest.mark.slow
def test_all_runs_the_built_in_recognizers_that_fit(dry_run):
    assert set(dry_run(*TRACKS, "recognizer=ALL")) == ON_POSITIONS
    assert set(dry_run(*EVENTS, "recognizer=all")) == {"action_counts", "lstm", "sequence"}
    on_a_task = set(dry_run(*PDDL, "recognizer=all"))
    assert {"sampled_plans", "landmarks", "cost_difference"} <= on_a_task and not {"graml", "aura"} & on_a_task


def test_a_recognizer_named_beside_all_runs_once_and_is_refused_if_it_does_not_fit(dry_run):
    assert sorted(dry_run(*TRACKS, "recognizer=all,mirroring,graql", status=1)) == sorted([*ON_POSITIONS, "graql"])


def test_all_hides_no_mistake_in_the_config(dry_run, capsys):
    assert main(["-m", *TRACKS, "recognizer=all", "recognizer.betta=2", "dry_run=true"]) == 2
    assert "recognizer.betta" in capsys.readouterr().err
    assert main([*TRACKS, "recognizer=all"]) == 2
    assert "Add -m" in capsys.readouterr().err
