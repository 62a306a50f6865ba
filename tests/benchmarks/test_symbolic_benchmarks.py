"""The records and readers of the three PDDL benchmarks and of `prosthesis`, on made-up data in their layouts."""

import random
import zipfile
from collections import Counter

import pytest
from support import plan

from gr_runner.benchmarks.built_in import pddl, pddl_noisy, pddl_online, prosthesis
from gr_runner.benchmarks.record import Folders
from gr_runner.errors import UserError

DOMAIN = """(define (domain roads) (:predicates (at ?p) (road ?from ?to))
  (:action go :parameters (?from ?to) :precondition (and (at ?from) (road ?from ?to))
    :effect (and (not (at ?from)) (at ?to))))"""
TEMPLATE = """(define (problem trip) (:domain roads) (:objects a b c)
  (:init (at a) (road a b) (road b a) (road a c)) (:goal (and <HYPOTHESIS>)))"""


def condition_of(module, part, folder):
    (converted := folder / "converted").mkdir(exist_ok=True)
    found = next(each for each in module.BENCHMARK.parts if each.name == part)
    (condition,) = module.read(found, Folders(folder, converted, folder))
    return condition


def write_problem(folder, steps):
    folder.mkdir(parents=True)
    actions = "\n".join(["(go a b)", "(go b a)"][step % 2] for step in range(steps))
    texts = {"domain.pddl": DOMAIN, "template.pddl": TEMPLATE, "hyps.dat": "(at b)\n(at c)", "real_hyp.dat": "(at b)"}
    for name, text in (texts | {"obs.dat": actions}).items():
        (folder / name).write_text(text)


def views_of(condition, recognizer):
    problems = plan(*condition.overrides, f"recognizer={recognizer}").problems
    return {
        episode.name: [len(view.steps) for view in episode.views]
        for problem in problems
        for episode in problem.queries.observed
    }


def test_planning_problems_are_named_by_their_level_and_cut_only_online(tmp_path):
    for folder, steps in {"ferry/30/p": 2, "ferry/100/p": 5, "ferry-noisy/25/p": 3}.items():
        write_problem(tmp_path / folder, steps)
    assert views_of(condition_of(pddl, "ferry", tmp_path), "landmarks") == {"30/p": [2], "100/p": [5]}
    assert views_of(condition_of(pddl_noisy, "ferry", tmp_path), "landmarks") == {"25/p": [3]}
    assert views_of(condition_of(pddl_online, "ferry", tmp_path), "landmarks") == {"p": [1, 2, 2, 3, 3, 4, 4, 5, 5, 5]}


def test_a_domain_without_problems_and_a_problem_without_a_level_are_refused(tmp_path):
    with pytest.raises(UserError, match="ferry holds no problem files"):
        condition_of(pddl, "ferry", tmp_path)
    write_problem(tmp_path / "ferry/stray", 1)
    with pytest.raises(UserError, match="stray has no level of observation"):
        condition_of(pddl, "ferry", tmp_path)


@pytest.mark.parametrize(
    ("module", "metric", "means"),
    [
        (pddl, "hit_rate", [0.944, 0.942, 0.794, 0.779]),
        (pddl, "spread", [1.494, 2.115, 1.194, 1.101]),
        (pddl_noisy, "hit_rate", [0.795, 0.732, 0.660]),
        (pddl_online, "accuracy", [0.719, 0.641, 0.624, 0.603, 0.583]),
        (prosthesis, "accuracy", [0.493, 0.462, 0.412, 0.389]),
    ],
)
def test_published_rows_cover_every_part_and_have_the_authors_means(module, metric, means):
    parts = module.BENCHMARK.parts
    for row, mean in zip(module.BENCHMARK.published, means, strict=True):
        assert sum(row.values[part.name][metric] for part in parts) / len(parts) == pytest.approx(mean, abs=6e-4)


def xes(*traces):
    event = '<event><string key="concept:name" value="{}"/></event>'.format
    body = "".join(f"<trace>{''.join(map(event, trace))}</trace>" for trace in traces)
    return f'<log xmlns="http://www.xes-standard.org/">{body}</log>'


def person():
    """Two cases, in which the symbols 0 and 1 have opposite meanings."""
    files = {"__MACOSX/pmdata_3/case_0/model/._0.xes": "\0", "pmdata_3/case_0/model/0.xes.pnml": "<pnml/>"}
    for case in (0, 1):
        for goal in (0, 1):
            symbol = (case + goal) % 2
            files[f"pmdata_3/case_{case}/model/{goal}.xes"] = xes([symbol, 7], [symbol, symbol, 7])
            files[f"pmdata_3/case_{case}/test/sas_plan.{goal}"] = f"{symbol}\r\n" * 8 + "; cost 8 (unit cost)"
    return files


def write_archive(folder, files):
    with zipfile.ZipFile(folder / "pmdata_3.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            if text is not None:
                archive.writestr(name, text)
    return folder / "pmdata_3.zip"


def test_each_case_of_a_person_is_a_problem_that_is_cut_by_ceiling(tmp_path, run):
    write_archive(tmp_path, person())
    condition = condition_of(prosthesis, "3", tmp_path)
    assert condition.unit == "3"
    assert list(views_of(condition, "action_counts").values()) == [[1, 3, 4, 6]] * 4
    assert run(*condition.overrides, "recognizer=action_counts").metrics["recognition/accuracy/partial"] == 1


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("model/1.xes", None, "case_1 needs both model/1.xes and test/sas_plan.1"),
        ("model/1.xes", "<log><trace>", "model/1.xes cannot be read"),
        ("model/1.xes", '<!DOCTYPE log [<!ENTITY a "1">]><log/>', "model/1.xes cannot be read"),
        ("model/1.xes", xes([1], []), "model/1.xes must hold traces of one or more symbols"),
        ("test/sas_plan.1", "; cost 0", "sas_plan.1 must hold traces of one or more symbols"),
        ("test/sas_plan.1", "1\nerror", "each a whole number"),
        pytest.param("test/sas_plan.1", "1\n" * 5_000_001, "more than 10 MB", id="too large"),
    ],
)
def test_a_damaged_case_is_refused(tmp_path, name, text, expected):
    write_archive(tmp_path, person() | {f"pmdata_3/case_1/{name}": text})
    with pytest.raises(UserError, match=expected):
        condition_of(prosthesis, "3", tmp_path)


def test_a_damaged_archive_is_refused_or_gives_only_rows_that_it_had(tmp_path):
    """Damage to a zip file's index can hide whole members. Only the digest of the source tells that."""

    def converted():
        condition_of(prosthesis, "3", tmp_path)
        return Counter(row for file in (tmp_path / "converted").iterdir() for row in file.read_text().splitlines())

    path, rng = write_archive(tmp_path, person()), random.Random(0)
    whole, expected = path.read_bytes(), converted()
    for _ in range(300):
        at = rng.randrange(len(whole))
        path.write_bytes(whole[:at] + rng.randbytes(1) + whole[at + 1 :] if rng.random() < 0.9 else whole[:at])
        try:
            assert converted() <= expected
        except UserError as error:
            assert "pmdata_3.zip" in str(error)
