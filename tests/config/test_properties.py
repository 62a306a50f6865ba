"""Whatever is typed or saved gives the value that was meant, or a clear refusal: never a traceback, never a hang."""

import contextlib
import json

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import job_config, plan

from gr_runner import UserError
from gr_runner.config.composing.composer import Composer
from gr_runner.config.sections import flatten

FEW = settings(max_examples=20, suppress_health_check=list(HealthCheck))
MANY = settings(max_examples=1200, deadline=20_000, suppress_health_check=list(HealthCheck))

WORDS = st.text("abé ,=:#'\"[]{}()\\-", max_size=8).map(lambda text: f"a{text}z")
VALUES = st.recursive(
    st.integers(-(10**9), 10**9) | st.booleans() | st.floats(allow_nan=False, allow_infinity=False) | WORDS,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("abc", min_size=1), inner, min_size=1, max_size=3)
    ),
    max_leaves=5,
)
CELLS = st.lists(st.tuples(st.integers(5, 9), st.integers(1, 9)), min_size=1, max_size=5, unique=True)
SPELLINGS = [
    lambda cells: json.dumps(cells),
    lambda cells: str(cells),
    lambda cells: ", ".join(map(str, cells)),
    lambda cells: ",".join(f"{x}x{y}" for x, y in cells),
    lambda cells: "[" + ", ".join(f"{x} × {y}" for x, y in cells) + "]",
    lambda cells: str([[float(x), float(y)] for x, y in cells]),
]


@FEW
@given(VALUES, st.sampled_from(["", "+", "++"]), st.sampled_from(["", " ", "\r"]))
def test_a_typed_value_arrives_as_it_was_meant(value, prefix, ending):
    typed = f"{prefix}env.kwargs=dict(mine={value!r}){ending}"
    assert json.dumps(job_config(typed).values["env"]["kwargs"]) == json.dumps({"mine": value})


@FEW
@given(
    VALUES,
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([False, True, None]),
)
def test_a_saved_value_arrives_as_it_was_meant(tmp_path, value, encoding, line_end, flow):
    text = yaml.safe_dump(
        {"env": {"kwargs": {"mine": value}}}, allow_unicode=True, default_flow_style=flow, sort_keys=False
    )
    (tmp_path / "experiment").mkdir(exist_ok=True)
    (tmp_path / "experiment/mine.yaml").write_bytes(text.replace("\n", line_end).encode(encoding))
    assert json.dumps(job_config("experiment=mine", config_dir=tmp_path).values["env"]["kwargs"]) == json.dumps(
        {"mine": value}
    )


@pytest.fixture(scope="module")
def maze():
    return plan().domain


@given(CELLS, st.sampled_from(SPELLINGS))
def test_goals_arrive_in_any_spelling(maze, cells, spell):
    assert maze.check_goals(spell(cells), "env.goals") == cells


PIECES = [*"[](){},:='\"\\$~+-.@/#*&!|%x× \t\n\0é", "${", "???", "null", "true", "nan", "inf", "1e999", "9" * 400]
PIECES += ["0", "1", "5", "-1", "0.5", "seed", "env", "name", "dict(", "range(", "glob(", "None", "_target_"]
NOISE = st.lists(st.sampled_from(PIECES), max_size=7).map("".join)
ODD_VALUES = st.sampled_from(
    ["null", "[]", "{}", "5", "x", "true", "[[1]]", "{a:1}", "[null]", "''", "${seed}", "${env}", "???"]
)


@st.composite
def mutated(draw, texts):
    text = draw(st.sampled_from(texts))
    start = draw(st.integers(0, len(text)))
    return text[:start] + draw(NOISE) + text[start + draw(st.integers(0, 4)) :]


def every_key():
    leaves = flatten(job_config("recognizer=bayes").values)
    return sorted({".".join(key.split(".")[:depth]) for key in leaves for depth in (1, 2, 3)} - {"output_root"})


@contextlib.contextmanager
def right_or_refused():
    try:
        yield
    except UserError as error:
        assert 0 < len(str(error)) < 2500


@pytest.mark.slow
@MANY
@given(st.sampled_from(["", "", "", "+", "~"]), st.deferred(lambda: st.sampled_from(every_key())), ODD_VALUES | NOISE)
def test_any_value_of_any_key_is_taken_or_refused(root, prefix, key, value):
    with right_or_refused():
        plan(f"output_root={root}", "recognizer=bayes", f"{prefix}{key}={value}")


@pytest.mark.slow
@settings(MANY, max_examples=5000)
@given(
    mutated(["seed=range(1,5)", "env.goals=[(5,5),7x4]", "pair=a,b", "a.b=dict(c=[1,'d'])", "env=parking"]),
    st.booleans(),
)
def test_any_override_is_rewritten_or_refused(text, multirun):
    with right_or_refused():
        assert len(Composer().rewrite([text], multirun)) >= 1


@pytest.mark.slow
@settings(MANY, max_examples=10_000)
@given(mutated(["[[5,5],[7,4]]", "(5,5),(7,4)", "5x5,7x4", ""]))
def test_any_text_gives_goals_on_the_map_or_is_refused(maze, text):
    with right_or_refused():
        assert set(maze.check_goals(text, "env.goals")) <= set(maze.goal_pool())


@pytest.mark.slow
@MANY
@given(
    mutated(
        [
            "defaults:\n  - override /env: parking\n  - _self_\nseed: 3\n",
            "env: {goals: &a [[5, 5]]}\ntrain:\n  goals: *a\n",
            "# @package _global_\npairs:\n  a: [seed=1]\npair: a\n",
        ]
    )
)
def test_any_file_is_read_or_refused(tmp_path, text):
    (tmp_path / "experiment").mkdir(exist_ok=True)
    (tmp_path / "experiment/mine.yaml").write_text(text, encoding="utf-8")
    with right_or_refused():
        plan("experiment=mine", config_dir=tmp_path)


def test_an_override_that_hydra_refuses_in_its_own_terms_still_gets_a_message():
    with pytest.raises(UserError, match="Write each as key=value"):
        plan("~actor=[]")
