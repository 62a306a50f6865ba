"""Decides which rows belong to one track. Where subjects or files reuse a track's name, the name gets a prefix."""

import hashlib

import pandas as pd

from gr_runner.data.readers.goals import folded, listed
from gr_runner.data.readers.tracks.table import MISSING, clean_names, first_record, record, row_error, similar_names
from gr_runner.tools.console import counted

_LONGEST_PAUSE = 2  # Between two files that one track runs through, in units of the longest step within a file.


def with_track_names(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Leaves out the rows that name no track, and gives each track and each subject one spelling."""
    if row := first_record(table, table["track"] == ""):
        raise row_error(row, "its track is empty. Name the track in every row, or remove the row.")
    if (is_unnamed := table["track"].isin(MISSING)).all():
        raise row_error(record(table, 0), "no row names its track. Check that data.columns.track is the right column.")
    if row := first_record(table, is_unnamed):
        notes.append(f"Left out {counted(int(is_unnamed.sum()), 'row')} whose track is {row['track']!r}.")
    table = table[~is_unnamed]
    table = table.assign(track=clean_names(table["track"]))
    return _split_by_subject(table.assign(subject=_subjects(table)), notes) if "subject" in table else table


def _subjects(table: pd.DataFrame) -> pd.Series:
    subjects = clean_names(table["subject"].mask(table["subject"].isin(MISSING), ""))
    if (similar := similar_names(subjects.unique())) and (row := first_record(table, subjects == similar[-1])):
        raise row_error(
            row,
            f"the subjects {listed([*map(_anonymized, similar)])} are ambiguous: they differ only in letter case, "
            "spacing or the form of a character. Spell each person in one way, or give different people other names.",
        )
    return subjects.map({subject: _anonymized(subject) for subject in subjects.unique()})


def _anonymized(subject: str) -> str:
    """Subjects' names reach reports and servers, so an e-mail address is replaced by a digest of it."""
    is_address = "@" in subject[1:] and "." in subject.rpartition("@")[2]
    return f"subject-{hashlib.sha256(folded(subject).encode()).hexdigest()[:10]}" if is_address else subject


def _split_by_subject(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Gives names such as `ana/1`, if several subjects have a track of the same name."""
    tracks, subjects = table["track"], table["subject"]
    is_shared = subjects.mask(subjects == "").groupby(tracks).transform("nunique") > 1
    if not is_shared.any():
        return table
    if row := first_record(table, is_shared & (subjects == "")):
        raise row_error(
            row,
            f"several subjects have a track {row['track']!r}, and this row names none. "
            "Give the subject in every row, or give each track its own name.",
        )
    if row := first_record(table, is_shared & ~subjects.duplicated(keep=False)):
        raise row_error(
            row,
            f"track {row['track']!r} has two subjects, and {row['subject']!r} is in no other row. "
            "Correct it, or remove the row.",
        )
    names = tracks.where(tracks.isin(tracks[subjects == ""]), subjects + "/" + tracks)
    notes.append(f"Subjects share tracks' names, so tracks are named as in {names[is_shared].iloc[0]!r}.")
    return table.assign(track=names)


def files_reuse_names(points: pd.DataFrame) -> bool:
    """Whether a name in several files means several tracks.

    It means one track if the times in each file take up where those in another end, as in a log that is cut hourly.
    """
    needed_changes = len(points.drop_duplicates(["track", "file"])) - points["track"].nunique()
    if not needed_changes or "time" not in points:
        return bool(needed_changes)
    points = points.sort_values(["track", "time"])
    pauses, is_same_track = points["time"].diff(), points["track"] == points["track"].shift()
    changes_file = is_same_track & (points["file"] != points["file"].shift())
    longest = _LONGEST_PAUSE * pauses[is_same_track & ~changes_file].to_numpy().max(initial=0)
    return bool(changes_file.sum() != needed_changes or not pauses[changes_file].between(0, longest, "right").all())
