"""Hostile sizes are refused at once and in a few words."""

import pytest
from support import plan, refusal

from gr_runner.cli.main import main

BOMB = "a0: &a0 [1,1,1,1,1,1,1,1,1,1]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 10}]\n" for n in range(1, 9))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (BOMB, "more than 50,000 values"),
        ("seed: " + "[" * 200 + "]" * 200, "nested more than"),
        ("".join(f"{' ' * depth}a:\n" for depth in range(200)), "nested more than"),
        ("seed: &a [*a]", "inside its own value"),
    ],
    ids=["aliases", "brackets", "indents", "cycle"],
)
def test_a_file_that_would_explode_is_refused(content, expected, tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text(content)
    assert expected in refusal("experiment=mine", config_dir=tmp_path)
    assert expected in refusal(f"train.zoo_recipe={tmp_path}/experiment/mine.yaml")


def test_ordinary_aliases_work(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text("env: {goals: &mine [[5, 5], [7, 4]]}\ntrain: {goals: *mine}\n")
    assert plan("experiment=mine", config_dir=tmp_path).all_specs()[0].goals == ((5, 5), (7, 4))


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("env.layout=[" + ",".join([repr("#" * 201)] * 201) + "]", "at most"),
        ("env.layout=[" + ",".join(map(repr, ["#" * 99, *[f"#S{'.' * 96}#"] * 2, "#" * 99])) + "]", "start"),
        (f"observe.fractions={[n / 1001 for n in range(1, 1002)]}", "at most 1000"),
        ("sed=" + "x" * 5000, "Unknown key"),
        ("seed=" + "[" * 200 + "]" * 200, "nested more than"),
        ("seed=" + "1," * 2000 + "1", "several values"),
    ],
    ids=range(6),
)
def test_a_long_value_is_cut_and_the_reason_comes_early(override, expected):
    message = refusal(override)
    assert expected in message[:160] and len(message) < 350


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["seed=range(1000000000)"], "1,000,000,000 jobs"),
        (["seed=shuffle(range(1000000000))"], "1,000,000,000 jobs"),
        (["noise.jitter=range(0,1,1e-12)"], "jobs, and should have"),
        (["seed=range(0,5,0)"], "never ends"),
        (["seed=range(0)"], "0 jobs"),
        (["pair=all"], "none are defined"),
    ],
)
def test_a_hopeless_sweep_is_refused_without_going_through_it(overrides, expected, capsys):
    assert main(["-m", *overrides]) == 2 and expected in capsys.readouterr().err
