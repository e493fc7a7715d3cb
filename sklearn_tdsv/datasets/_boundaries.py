"""Sync points from word alignments, which stand in for Larcher's speech recogniser."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from sklearn_tdsv._base.recording import Recording
from sklearn_tdsv.datasets._tables import StrPath, as_id, parse_number, read_lines

_NOT_WORDS = {"", "sil", "sp", "spn", "<eps>", "<sil>", "!sil", "<s>", "</s>", "[noise]", "<noise>"}


def _between_words(words: Iterable[tuple[float, float, str]]) -> tuple[float, ...]:
    spoken = sorted(word for word in words if word[2].strip().lower() not in _NOT_WORDS)
    return tuple((before[1] + after[0]) / 2 for before, after in pairwise(spoken))


def read_ctm(path: StrPath) -> dict[str, tuple[float, ...]]:
    """Read sync points from a CTM file of ``utterance channel start duration word`` lines.

    Parameters
    ----------
    path : path
        The file. Lines that start with ``;;`` are comments.

    Returns
    -------
    dict of str to tuple of float
        For each utterance, the middle of each gap between its words, in seconds.
    """
    words: dict[str, list[tuple[float, float, str]]] = {}
    channels: dict[str, str] = {}
    for place, text in read_lines(path):
        if text.startswith(";;"):
            continue
        fields = text.split()
        if len(fields) < 5:
            raise ValueError(
                f"{place}: expected an utterance, a channel, a start, a duration and a word."
            )
        start, duration = (parse_number(field, place, "a time") for field in fields[2:4])
        if min(start, duration) < 0 or channels.setdefault(fields[0], fields[1]) != fields[1]:
            raise ValueError(f"{place}: a negative time, or a second channel of {fields[0]!r}.")
        words.setdefault(as_id(fields[0]), []).append((start, start + duration, fields[4]))
    return {name: _between_words(own) for name, own in words.items()}


def read_textgrid(path: StrPath, tier: str | None = None) -> tuple[float, ...]:
    """Read sync points from a Praat TextGrid. It needs the ``textgrid`` extra.

    Parameters
    ----------
    path : path
        The file, in Praat's long or short text form.
    tier : str, default=None
        The interval tier of words; by default the only one, or the one called "words".

    Returns
    -------
    tuple of float
        The middle of each gap between words, in seconds.
    """
    try:
        from praatio import textgrid
    except ImportError as error:
        raise ImportError(
            "TextGrid files need the 'textgrid' extra, sklearn-tdsv[textgrid]."
        ) from error
    try:
        grid = textgrid.openTextgrid(
            str(path), includeEmptyIntervals=False, reportingMode="silence"
        )
    except OSError:
        raise
    except Exception as error:  # The parser lets through whatever a malformed file trips over.
        raise ValueError(f"{path} is not a TextGrid that can be read ({error}).") from error
    tiers = {own.name: own for own in grid.tiers if isinstance(own, textgrid.IntervalTier)}
    names = (
        [tier]
        if tier
        else [name for name in tiers if len(tiers) == 1 or name.lower() in ("words", "word")]
    )
    if len(names) != 1 or names[0] not in tiers:
        raise ValueError(
            f"{path} has the interval tiers {list(tiers)}; name the one of words with `tier`."
        )
    return _between_words(tiers[names[0]].entries)


def match_sync_points(
    recordings: Iterable[Recording], source: StrPath
) -> dict[Recording, Recording]:
    """Give recordings their sync points from a CTM file, or from a folder of TextGrids.

    An id or TextGrid belongs to the file whose path, less its suffix, ends the same way:
    ``take1``, ``anna/take1``, ``anna-take1`` or ``anna_take1`` for ``audio/anna/take1.wav``.
    """
    if Path(source).is_dir():
        grids = [path for path in Path(source).rglob("*") if path.suffix.lower() == ".textgrid"]
        points = {
            as_id(path.relative_to(source).with_suffix("").as_posix()): read_textgrid(path)
            for path in grids
        }
    else:
        points = read_ctm(source)
    matched = {}
    owners: dict[str, tuple] = {}
    for recording in recordings:
        parts = Path(as_id(recording.name)).with_suffix("").parts
        ids = (joint.join(parts[start:]) for start in range(len(parts)) for joint in "/-_")
        if (found := next((name for name in ids if name in points), None)) is not None:
            owner = (recording.name, recording.segment)
            if owners.setdefault(found, owner) != owner or recording.segment:
                raise ValueError(
                    f"{source}: {found!r} must name one whole file, and fits {recording.name} "
                    "too or in part."
                )
            matched[recording] = replace(recording, sync_points=points[found])
    if not matched:
        raise ValueError(f"{source} names none of the protocol's files.")
    return matched
