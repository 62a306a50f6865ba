"""Looking at finished runs from Python: as DataFrames, and one episode at a time."""

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gr_runner.api.arguments import AnyPath, api_call, default_store, gate_of
from gr_runner.api.result_rows import ResultRow, result_rows
from gr_runner.errors import UserError
from gr_runner.experiments.locating import find_results, find_run
from gr_runner.experiments.reproduction.recognizers import RebuiltRun
from gr_runner.report.loading.frames import queries_frame
from gr_runner.report.loading.runs import StoredRun
from gr_runner.storage.layout import QUERIES_FILE, RunFolder
from gr_runner.tools.console import counted
from gr_runner.tools.progress import Progress
from gr_runner.types import Json

if TYPE_CHECKING:
    import pandas as pd

    from gr_runner.report.paper import WrittenReport
    from gr_runner.report.rendering.shown_episode import ShownEpisode

Keys = str | Sequence[str]


class Results:
    """The runs of a sweep, of a benchmark, or of any folders. `gr_runner.load_results` returns them.

    Attributes:
        paths: The folders that were loaded.
        directory: That folder if there is one, and None if there are several.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = [path.absolute() for path in paths]
        self.directory = self.paths[0] if len(self.paths) == 1 else None
        self._rows = result_rows(self.paths)

    @functools.cached_property
    def runs(self) -> "pd.DataFrame":
        """A row for each run: the keys that vary, its `status` and `error`, each metric, and its `folder`."""
        import pandas as pd  # Slow to import, and a plain run does not need it.

        table = pd.DataFrame([row.keys | _outcome(row) for row in self._rows])
        return table.assign(folder=[str(row.folder) for row in self._rows])

    @functools.cached_property
    def queries(self) -> "pd.DataFrame":
        """A row for each query of each finished run: the run's keys, the query's own columns, and the `folder`."""
        return _joined([(row, queries_frame(run)) for row, run in self._scored_runs()])

    def report(
        self,
        out: AnyPath,
        rows: Keys = (),
        columns: Keys = (),
        focus: str | None = None,
        *,
        view: Keys = (),
        metric: Keys = (),
        pool: Keys = (),
        names: Mapping[str, str] | None = None,
        compare: str | None = None,
        title: str | None = None,
        width: str | None = None,
        decimals: int | None = None,
        latex_labels: bool = False,
    ) -> "WrittenReport":
        """Writes a paper's table and figure into the folder `out`, or without rows and columns the full report.

        The arguments are the flags of `gr-runner report`, and `names` maps old names to new ones. A notebook displays
        the table and the figure that this returns.

        Example:
            >>> results.report("paper", rows="recognizer", columns="env", focus="bayes", names={"bayes": "Ours"})
        """
        from gr_runner.report.analysis.findings import ReportOptions  # Slow to import, and a plain run needs neither.
        from gr_runner.report.paper import write_requested

        rows, columns, view, metric, pool = (
            its.split(",") if isinstance(its, str) else [*(its or ())] for its in (rows, columns, view, metric, pool)
        )
        renamings = [f"{old}={new}" for old, new in (names or {}).items()]
        options = ReportOptions(
            pool, metric, view, renamings, compare, title, rows, columns, focus, width, decimals, latex_labels
        )
        return write_requested(self.paths, Path(out).expanduser(), options)

    def beliefs(
        self,
        runs: "pd.DataFrame | None" = None,
        episodes: int | Iterable[int] | None = None,
        config_dir: AnyPath | None = None,
        trust_code: bool = False,
        quiet: bool = False,
    ) -> "pd.DataFrame":
        """The belief after each step. Runs do not store it, so their recognizers are prepared and asked again.

        Args:
            runs: Some rows of `runs`. By default, all.
            episodes: The numbers of some episodes, or of one. By default, all.
            config_dir, trust_code: As for `load_recognizer`.
            quiet: Whether to print nothing.

        Returns:
            A row for each run, `episode`, `steps_seen` and `candidate`, with the run's keys, the true `goal`, the
            candidate's `score`, and the `belief` in the candidate.

        Example:
            >>> results.beliefs(results.runs.query("recognizer == 'bayes'"), episodes=3)
        """
        if runs is not None and "folder" not in getattr(runs, "columns", ()):
            raise UserError("Give some rows of `runs` with their column `folder`, as in results.runs.iloc[[0]].")
        numbers = None if episodes is None else list(episodes) if isinstance(episodes, Iterable) else [episodes]
        if numbers == []:
            raise UserError("The list of episodes is empty. Give some numbers, or leave it out for all episodes.")
        folders = None if runs is None else set(runs["folder"])
        chosen = [row for row, _ in self._scored_runs() if folders is None or str(row.folder) in folders]
        with api_call(quiet):
            gate = gate_of(config_dir, trust_code)
            rebuilt = [(row, RebuiltRun(row.folder, default_store(), gate)) for row in chosen]
            return _joined([(row, run.beliefs(numbers)) for row, run in Progress(rebuilt, "Beliefs", unit="run")])

    def pack(self, out: AnyPath, hide: Sequence[str] = (), allow: Sequence[str] = ()) -> Path:
        """Writes a zip for double-blind review, and returns its path. `hide` and `allow` are `gr-runner pack`'s."""
        from gr_runner.experiments.packing.bundle import pack

        if self.directory is None or isinstance(hide, str) or isinstance(allow, str):
            raise UserError("pack takes the results of one folder, and lists of texts, as in hide=['My University'].")
        pack(self.directory, path := Path(out).expanduser().absolute(), hide, allow)
        return path

    def _scored_runs(self) -> list[tuple[ResultRow, StoredRun]]:
        finished = [(row, row.run) for row in self._rows if isinstance(row.run, StoredRun)]
        return [(row, run) for row, run in finished if (run.folder.results / QUERIES_FILE).is_file()]

    def __fspath__(self) -> str:
        """Lets the results stand for their folder, as in `show(results)`."""
        if self.directory is None:
            raise UserError("These results are from several folders. Give one of those in `runs.folder`.")
        return str(self.directory)

    def __repr__(self) -> str:
        unfinished = sum(not isinstance(row.run, StoredRun) for row in self._rows)
        runs = counted(len(self._rows), "run") + (f", {unfinished} unfinished," if unfinished else "")
        return f"<Results: {runs} in {self.directory or counted(len(self.paths), 'folder')}>"

    def _repr_html_(self) -> str:
        from gr_runner.api.overview import overview  # It imports matplotlib and SciPy.

        return overview(self._rows, self.directory).html()


def load_results(path: AnyPath | Sequence[AnyPath]) -> Results:
    """Reads the results of a run, a sweep or a benchmark. None of the code that they name is run.

    Args:
        path: Its folder or its run id in the default MLflow store, or a list of those.

    Returns:
        The results, with the DataFrames `runs` and `queries`.

    Example:
        >>> results = gr_runner.load_results("outputs/sweeps/NAME")
        >>> results.runs.groupby("recognizer")["recognition/accuracy/partial"].mean()
    """
    references = [path] if isinstance(path, str | os.PathLike) else list(path)
    if not references:
        raise UserError("The list of folders is empty. Give the folder of a run, a sweep or a benchmark.")
    return Results(find_results([os.fspath(each) for each in references], default_store())[0])


def show(
    run: AnyPath,
    episode: int | str | None = None,
    view: str | None = None,
    out: AnyPath | None = None,
    config_dir: AnyPath | None = None,
    trust_code: bool = False,
) -> "ShownEpisode":
    """Draws one episode of a run, as `gr-runner show` does.

    Args:
        run: A run's folder, or its run id in the default MLflow store.
        episode: Its number from 0, or its name. By default, the one with the most confident mistake.
        view: Such as `prefix/50`. By default, the episode's most confident mistake, or else its first view.
        out: A `.png` file for the picture. Without it, nothing is written.
        config_dir, trust_code: As for `load_recognizer`.

    Returns:
        The picture and the answers to the episode's views, which display themselves in a notebook.

    Example:
        >>> gr_runner.show(result.directory, episode=3)
    """
    from gr_runner.report.rendering.shown_episode import ShownEpisode  # It imports matplotlib.

    folder = RunFolder.found(find_run(os.fspath(run), default_store()))
    shown = ShownEpisode(folder, gate_of(config_dir, trust_code), None if episode is None else str(episode), view)
    if out is not None:
        shown.save(out)
    return shown


def _outcome(row: ResultRow) -> Json:
    if isinstance(row.run, StoredRun):
        return {"status": "finished", "error": None, **row.run.metrics}
    return {"status": row.run.status, "error": row.run.cause}


def _joined(parts: Sequence[tuple[ResultRow, "pd.DataFrame"]]) -> "pd.DataFrame":
    """The runs' tables one below the other, between their keys and their folders."""
    import pandas as pd

    if not parts:
        raise UserError("None of these runs has queries: they had no recognizer, or did not finish. See `runs`.")
    table = pd.concat([frame for _, frame in parts], ignore_index=True)
    of_runs = pd.DataFrame([row.keys | {"folder": str(row.folder)} for row, _ in parts])
    of_runs = of_runs.loc[of_runs.index.repeat([len(frame) for _, frame in parts])].reset_index(drop=True)
    of_runs = of_runs.rename(columns={key: f"run.{key}" for key in of_runs if key in table})
    return pd.concat([of_runs.iloc[:, :-1], table, of_runs.iloc[:, -1:]], axis=1)
