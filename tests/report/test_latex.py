"""Names in any script, in the LaTeX tables."""

import random
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gr_runner.report.rendering.latex import write_latex
from gr_runner.report.rendering.latex_text import breakable, escaped, spelled
from gr_runner.report.rendering.table import Table


@given(st.characters(codec="utf-8"))
def test_every_character_is_spelled_in_printable_ascii(character):
    assert spelled(character).isascii() and spelled(character).isprintable()


def test_no_two_letters_share_a_spelling():
    letters = [chr(code) for code in range(0x21, 0x1E00) if chr(code) != "\N{MICRO SIGN}"]
    assert len(set(map(spelled, letters))) == len(letters)
    assert [spelled(letter) for letter in "β≥é北"] == [r"$\beta$", r"$\geq$", r"\'{e}", r"\unicodeletter{5317}"]


def test_hyphens_are_not_joined_to_a_dash():
    assert escaped("a---b") == breakable("a---b") == "a-{}-{}-b"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and booktabs: texlive-latex-recommended")
def test_names_in_any_script_compile_and_fit_the_page(tmp_path):
    codes = [*range(0x400), *range(0x1E00, 0x2300), *random.Random(0).sample(range(0xE000, 0x20000), 100)]
    names = ["".join(map(chr, codes[start : start + 8])) for start in range(0, len(codes), 8)]
    table = Table(["名前", "南の門の正解率 ≥ β"], [[name, "0.50 [0.40, 0.60]"] for name in names], 1)
    write_latex(tmp_path / "table.tex", table, " ".join(names[:40]), keeps_all=True)
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True, input=b"")
    log = (tmp_path / "paper.log").read_text(errors="replace")
    assert done.returncode == 0 and "Overfull" not in log and "Missing character" not in log, log[-2000:]
