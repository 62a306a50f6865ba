import random

import pytest
from support import REPOSITORY, plan, refusal

from gr_runner.config.composing.composer import Composer
from gr_runner.config.composing.yaml_files import decode
from gr_runner.errors import UserError

EXPERIMENT = "# @package _global_\nseed: 7\nenv:\n  goals: [(5, 5), 7x4]\nobserve:\n  fractions: [30%, 1]\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("mine.yaml", EXPERIMENT.encode()),
        ("mine.yml", EXPERIMENT.encode()),
        ("mine.yaml", EXPERIMENT.encode("utf-8-sig")),
        ("mine.yaml", EXPERIMENT.encode("utf-16")),
        ("mine.yaml", EXPERIMENT.replace("\n", "\r\n").encode()),
        ("mine.yaml", EXPERIMENT.replace("\n", "\r\n").encode("utf-8-sig")),
        ("mine.yaml", ("\ufeff" + EXPERIMENT + "# Café\n").replace("\n", "\r\n").encode("utf-16-le")),
        ("mine.yaml", ("\ufeff" + EXPERIMENT + "# Café\n").replace("\n", "\r\n").encode("utf-16-be")),
        ("mine.yaml", EXPERIMENT.replace("\n", "\r").encode()),
        ("mine.yaml", EXPERIMENT.replace("  ", "\t").encode()),
        ("mine.yaml", EXPERIMENT.replace(": ", ":\xa0").encode()),
        ("mine.yaml", ("# A title\n\n" + EXPERIMENT).encode()),
        ("mine.yaml", EXPERIMENT.partition("\n")[2].encode()),
    ],
)
def test_files_as_editors_save_them(tmp_path, name, content):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / name).write_bytes(content)
    checked = plan("experiment=mine", config_dir=tmp_path)
    assert (checked.settings.seed, checked.goals, checked.settings.observe.fractions) == (
        7,
        [(5, 5), (7, 4)],
        [0.3, 1.0],
    )


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "is empty"),
        ("seed: [1\n", "not valid YAML"),
        ("seed: 1\nseed: 2\n", "duplicate key"),
        ("train:\n\tseed: 1\n  fast: true\n", "tabs and spaces"),
        ("sed: 1\n", "Did you mean 'seed'"),
        ("algorithm: td3\n", "algorithm"),
        ("seed: !!python/object/apply:os.getpid []\n", "not valid YAML"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, content, expected):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "mine.yaml").write_text(content)
    assert expected in refusal("experiment=mine", config_dir=tmp_path)


def test_too_many_goals_are_refused_before_hydra_reads_them(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text("env:\n  goals:\n" + "  - 1x1\n" * 20_000)
    assert "mine.yaml: env.goals holds 20000 goals" in refusal("experiment=mine", config_dir=tmp_path)
    with pytest.raises(UserError, match=r"env\.goals holds 20000 goals"):
        Composer().rewrite([f"env.goals=[[1,1]],{[[1, 1]] * 20_000}"], multirun=True)


def test_a_users_file_wins_over_a_built_in(tmp_path, capsys):
    (tmp_path / "noise").mkdir()
    own = (REPOSITORY / "conf/noise/gaussian.yaml").read_text().replace("0.1", "0.5")
    (tmp_path / "noise/gaussian.yml").write_text(own)
    job = plan("noise=gaussian", config_dir=tmp_path).job
    assert (job.values["noise"]["std"], job.config_files) == (0.5, {"noise/gaussian.yml": own})
    assert capsys.readouterr().out.count(f"Using your {tmp_path}/noise/gaussian.yml") == 1

    (tmp_path / "noise/gaussian.yml").write_text("defaults: [gaussian, _self_]\nstd: 5\n")
    assert "give yours another name" in refusal("noise=gaussian", config_dir=tmp_path)


def test_decoding_gives_back_any_unicode_text(tmp_path):
    rng, path = random.Random(0), tmp_path / "file"
    for alphabet in ("@.T\n", "ab: #\n", "é≥β: \n", "目标ab\n", "цель: ~{}\n", "+-/A", "😀\xa0\t"):
        for length in (0, 1, 5, 80, 5000):
            text = "".join(rng.choices(alphabet, k=length))
            for encoding in ("utf-8", "utf-8-sig", "utf-16"):
                path.write_bytes(text.encode(encoding))
                assert decode(path) == text, (encoding, text[:80])
    path.write_bytes("name: café\n".encode("cp1252"))
    with pytest.raises(UserError, match="Save the file as UTF-8"):
        decode(path)


def test_a_config_yaml_in_the_users_folder_does_not_replace_ours(tmp_path):
    (tmp_path / "config.yaml").write_text("seed: 9\n")
    assert plan(config_dir=tmp_path).settings.seed == 0
