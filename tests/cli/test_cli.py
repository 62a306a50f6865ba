import os
import subprocess
import sys

import pytest
from support import cli, started

from gr_runner.cli.main import main


def test_an_unwritable_folder_or_dead_server_is_refused_before_any_work(tmp_path, capsys):
    from support import free_port

    (tmp_path / "file").touch()
    assert main([f"output_root={tmp_path}/file/below"]) == 2
    assert "cannot be written" in capsys.readouterr().err
    assert main([f"output_root={tmp_path}", f"tracking.uri=http://me:swordfish@127.0.0.1:{free_port()}"]) == 2
    message = capsys.readouterr().err
    assert "cannot be reached" in message and "swordfish" not in message
    assert not (tmp_path / "models").exists()


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["sed=1"], ["algorithm=dqn"]])
def test_help_list_and_mistakes_import_neither_torch_nor_mlflow(arguments, tmp_path):
    program = "import sys; from gr_runner.cli.main import main; main(sys.argv[1:]); "
    program += "print({'torch', 'mlflow'} & set(sys.modules))"
    _, output = cli(*arguments, command=[sys.executable, "-c", program], cwd=tmp_path)
    assert output.strip().endswith("set()")
    assert "Traceback" not in output


def test_a_terminal_without_unicode_does_not_end_a_command(tmp_path):
    code, output = cli("list", f"output_root={tmp_path}/é", env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert code == 0 and r"\xe9" in output


@pytest.mark.parametrize(
    "flags", [["--cfg", "job", "--resolve"], ["--info", "defaults"], ["--hydra-help"], ["-c", "hydra"]]
)
def test_hydras_flags_work(flags, capsys):
    assert main([*flags, "env=parking"]) == 0
    assert "hydra" in (output := capsys.readouterr().out.lower()) or "spots_per_row" in output


def test_the_command_ends_with_a_table_and_no_chatter(default_run, root):
    from support import cli

    code, output = cli(f"output_root={root}", "rollout.episodes=2")
    assert code == 0 and output.startswith("Recipe: point_maze_obstacles/sac\nUsing 1 cached model.\n\ngoal ")
    assert len(output.splitlines()) == 13 and "Worst-case distinctiveness: " in output and "gr-runner ui" in output


def test_list_shows_options_and_models(default_run, root, capsys):
    assert main(["list", f"output_root={root}"]) == 0
    output = capsys.readouterr().out
    assert "minigrid_lava" in output and "recurrent_ppo" in output and default_run.models[0].key in output


def test_the_version_is_ours(capsys):
    assert main(["--version"]) == 0 and capsys.readouterr().out.startswith("gr-runner 0.")


def test_the_printed_config_holds_a_zoo_recipes_values(tmp_path, capsys):
    (tmp_path / "sac.yml").write_text("Pendulum-v1:\n  n_timesteps: 777\n  gamma: 0.123\n")
    arguments = ["--cfg", "job", "env=gym", "env.id=Pendulum-v1", f"train.zoo_recipe={tmp_path}/sac.yml"]
    assert main(arguments) == 0 and "gamma: 0.123" in capsys.readouterr().out
    assert main([*arguments, "--package", "train.timesteps"]) == 0 and capsys.readouterr().out == "777\n"


@pytest.mark.slow
def test_a_command_whose_reader_has_left_still_comes_to_its_end(root, tmp_path):
    arguments = ["-m", "actor=planner", "env=minigrid_lava", "rollout.episodes=1", "video.episodes=0"]
    with started(*arguments, f"output_root={root}", f"hydra.sweep.dir={tmp_path}", stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(timeout=300) == 0
