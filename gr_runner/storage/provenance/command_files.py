"""Reads `recognizer.command`, and finds the files that its words name, such as the script."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from gr_runner.config.base import locate
from gr_runner.errors import ConfigError
from gr_runner.types import Json

_EXAMPLE = "'recognizer.command=[python,mine.py]'"
_INTERPRETER = re.compile(r"(python|pypy|perl|ruby|node|java|julia|Rscript|[gm]?awk|(ba|da|z)?sh)[\d.]*(\.exe)?")
_SCRIPT = re.compile(r"[\w /.~-]+\.(py|pl|rb|js|jar|java|jl|R|awk|sh)")
_OPTION = re.compile(r"(--?[\w.-]+=)?")  # As in --model=weights.bin.
_SHELL_OPERATORS = {"|", "||", "&&", ";", "<", ">", ">>", "2>&1"}


def runs_command(section: Json) -> bool:
    """Whether this section of a config starts the program under its key `command`. This imports its class."""
    has_keys = "command" in section and "_target_" in section
    return has_keys and hasattr(locate(section["_target_"], "recognizer._target_"), "runs_command")


def words_of(command: object) -> list[str]:
    """The program and its arguments. One text is split as a shell would split it."""
    if isinstance(command, str):
        try:
            command = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
        except ValueError as error:
            raise ConfigError(f"recognizer.command cannot be split ({error}). Write a list: {_EXAMPLE}.") from None
        if operators := _SHELL_OPERATORS.intersection(command):
            raise ConfigError(f"recognizer.command has no shell to read {min(operators)}. Use a script, or a list.")
    if not isinstance(command, list) or not command:
        raise ConfigError(f"recognizer.command must list a program and its arguments, as in {_EXAMPLE}.")
    for word in command:
        if type(word) not in (str, int, float) or "\0" in str(word):
            raise ConfigError(f"recognizer.command holds {word!r}. Each argument must be text: put it in quotes.")
    return list(map(str, command))


def with_absolute_paths(recognizer: Json, config_dir: str | None) -> Json:
    """Each word that names a file in the current folder, or else in the config folder, becomes the file's path."""

    def located(word: str) -> str:
        places = [Path(folder, os.path.expanduser(word)) for folder in (os.getcwd(), config_dir) if folder]
        # A plain word such as `env` is often the name of a folder by chance, so a folder needs a slash.
        may_be_folder = "/" in word or word in _listed(recognizer)
        place = next(filter(os.path.exists if may_be_folder else os.path.isfile, places), None)
        return word if place is None or os.path.isabs(word) else os.path.abspath(place) + "/" * word.endswith("/")

    return with_changed_paths(recognizer, located) if runs_command(recognizer) else recognizer


def with_saved_files(recognizer: Json, originals: Mapping[str, str], folders: Sequence[str | Path]) -> Json:
    """Points the command to the first of `folders` that has a copy. `originals` has the path of each saved name."""

    def saved(word: str) -> str:
        is_listed = word in originals.values() or Path(word) in map(Path, _listed(recognizer))
        names = [name for name, path in originals.items() if is_listed and Path(path).is_relative_to(word)]
        for folder in folders:
            if names and all(Path(folder, name).is_file() for name in names):
                copy = Path(folder, names[0])
                depth = len(Path(originals[names[0]]).relative_to(word).parts)  # Above 0 for a listed folder.
                return str([copy, *copy.parents][depth]) + "/" * word.endswith("/")
        return word

    return with_changed_paths(recognizer, saved) if runs_command(recognizer) else recognizer


def files_of_command(recognizer: Json) -> list[str]:
    """The files that the command names. An interpreter belongs to the machine and not to the method, so is left out."""
    words = words_of(recognizer["command"]) if runs_command(recognizer) else []
    values = [_option_and_value(word)[1] for word in (words[1:] if words and is_interpreter(words[0]) else words)]
    return [value for value in values if os.path.isabs(value) and os.path.isfile(value)]


def argv_of(words: Sequence[str]) -> list[str]:
    """Refuses a missing program or script. The running Python's folder is searched last, so `python` is found."""
    name, script = words[0], script_of(words)
    program = shutil.which(name) or shutil.which(name, path=os.path.dirname(sys.executable))
    if program is None and os.path.isfile(name):
        raise ConfigError(f"recognizer.command: {name} is not executable. Use chmod +x, or put its interpreter first.")
    if program is None or (script != name and _SCRIPT.fullmatch(script) and not os.path.exists(script)):
        raise ConfigError(
            f"recognizer.command: there is no {script if program else name}. Give its path from the current folder "
            f"or the config folder, with commas between the words, as in {_EXAMPLE}."
        )
    return [program, *words[1:]]


def script_of(words: Sequence[str]) -> str:
    """The word that names the code to run: the program, or an interpreter's first argument that is no option."""
    arguments = [word for word in words[1:] if not word.startswith("-")]
    return arguments[0] if arguments and is_interpreter(words[0]) else words[0]


def with_changed_paths(recognizer: Json, change: Callable[[str], str]) -> Json:
    """Applies `change` to each entry of `files`, and to each word of a command."""
    files = [change(entry) for entry in _listed(recognizer)]
    changed = recognizer | ({"files": files} if files else {})
    if runs_command(recognizer):
        words = map(_option_and_value, words_of(recognizer["command"]))
        changed["command"] = [option + change(value) for option, value in words]
    return changed


def _listed(recognizer: Json) -> list[str]:
    given = recognizer.get("files") or []
    return list(map(str, given if isinstance(given, list) else [given]))


def is_interpreter(program: str) -> bool:
    return _INTERPRETER.fullmatch(Path(program).name) is not None


def _option_and_value(word: str) -> tuple[str, str]:
    value = _OPTION.sub("", word, count=1)
    return word.removesuffix(value), value
