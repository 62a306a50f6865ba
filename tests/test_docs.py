"""The manual's examples run as they are printed, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import REPOSITORY

PAGES = [*REPOSITORY.glob("*.md"), *(REPOSITORY / "docs").glob("*.md")]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks_of(page):
    return CODE_BLOCK.findall((REPOSITORY / page).read_text(encoding="utf-8"))


@pytest.fixture
def clone(tmp_path, default_run):
    """A folder like a clone after its first `make run`: all is installed, and the default agent is cached."""
    shutil.copy(REPOSITORY / "Makefile", tmp_path)
    for name in ("pyproject.toml", "constraints.txt", "examples"):
        (tmp_path / name).symlink_to(REPOSITORY / name)
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv/bin").symlink_to(Path(sys.executable).parent)
    (tmp_path / ".venv/.base").touch()
    model = default_run.models[0].path
    shutil.copytree(model, tmp_path / "outputs/models" / model.name)
    return tmp_path


def execute(command, folder):
    """Returns what the command printed. The options of an outer `make test` are kept from the `make` in the docs."""
    environment = {name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "ARGS")}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{command[-1]}\n{done.stdout}\n{done.stderr}"
    return done.stdout + done.stderr


def follow(page, folder):
    """Does what a reader does: runs the commands and the code, and saves each YAML file where its comment says."""
    printed = ""
    for language, code in blocks_of(page):
        if language == "sh" and "pip install" not in code:
            printed += execute(["bash", "-e", "-c", code], folder)
        elif language == "python":
            printed += execute([sys.executable, "-c", code], folder)
        elif language == "yaml":
            file = folder / re.search(r"^# (\S+\.yaml)$", code, re.MULTILINE)[1]
            file.parent.mkdir(parents=True)
            file.write_text(code)
    return printed


def test_the_readme_records_episodes_and_scores_tracks(clone):
    assert "Over partial views" in follow("README.md", clone)
    assert len(list(clone.glob("outputs/runs/*/figures/paths.png"))) == 2


def test_the_tutorial_leads_to_a_table_that_reproduces(clone):
    assert "Identical" in follow("docs/tutorial.md", clone)
    assert "Ours" in (clone / "paper/table.tex").read_text()
    assert (clone / "outputs/detours/report/report.html").exists()


@pytest.mark.slow
def test_the_guide_to_event_logs_leads_to_a_table(clone):
    printed = follow("docs/event-logs.md", clone)
    assert "tea, milk first" in printed and "Picture: " in printed
    assert "Sequence" in (clone / "outputs/kitchen/report/results.tex").read_text()


@pytest.mark.slow
def test_the_guide_to_other_methods_puts_a_script_in_the_report(clone):
    follow("docs/other-methods.md", clone)
    assert "mine" in (clone / "table/results.csv").read_text()
    assert list(clone.glob("study/participants/*/pictures/*.png"))


@pytest.mark.slow
def test_the_guide_to_planning_tasks_leads_to_a_table(clone):
    assert "(growing south beans), (watered south)" in follow("docs/planning.md", clone)
    assert "Sampled plans" in (clone / "outputs/gardeners/report/results.tex").read_text()


@pytest.mark.slow
def test_the_guide_to_benchmarks_puts_a_file_of_answers_on_a_scoreboard(clone):
    assert "nearest_goal and mine tie" in follow("docs/benchmarks.md", clone)


@pytest.mark.slow
def test_the_guide_to_fair_comparisons_draws_a_ceiling_and_both_studies(clone):
    printed = follow("docs/fair-comparisons.md", clone)
    assert "oracle (ceiling)" in printed and "A probability reaches 0.8" in printed
    assert (clone / "design.png").is_file() and (clone / "deception.png").is_file()


def test_the_guide_to_benchmarks_shows_the_example_as_it_is():
    example = next(code for language, code in blocks_of("docs/benchmarks.md") if language == "py")
    assert (REPOSITORY / "examples/benchmark/hall.py").read_text().endswith(example)


@pytest.mark.parametrize("page", ["docs/python.md", "docs/extending.md"])
def test_the_python_examples_of_a_page_run_as_one_program(page, clone):
    program = "\n".join(code for language, code in blocks_of(page) if language == "python")
    assert "the end" in execute([sys.executable, "-c", f"{program}\nprint('the end')"], clone)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)$", CODE_BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_and_every_page_that_the_source_names_exists():
    links = [
        (page, page.parent / (target or page.name), anchor)
        for page in PAGES
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    ]
    for file in [*REPOSITORY.glob("gr_runner/**/*.py"), *REPOSITORY.glob("conf/**/*.yaml")]:
        named = re.findall(r"(docs/[\w-]+\.md)#?([\w-]*)", file.read_text(encoding="utf-8"))
        links += [(file, REPOSITORY / target, anchor) for target, anchor in named]
    broken = [
        f"{source.relative_to(REPOSITORY)}: {target.name}#{anchor}"
        for source, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert not broken
