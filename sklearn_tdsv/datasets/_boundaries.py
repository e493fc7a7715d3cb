"""Sync points from word alignments, which stand in for Larcher's speech recogniser."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

from sklearn_tdsv._base.recording import Recording
from sklearn_tdsv.datasets._tables import StrPath, as_id, parse_number, read_lines

# Silence marks, and anything in brackets but an unknown word: [laughter], <SPOKEN_NOISE>, ++UM++.
_NOT_A_WORD = re.compile(
    r"|@|!?sil|spn?|nsn|pau|h#|\(?%.+|\((?:laugh|cough|breath|noise).*\)|(?!.unk.$)(\[.*\]|<.*>|\{.*\}|\+.*\+)",
    re.IGNORECASE,
)


def _between_words(words: Iterable[tuple[float, float, str]]) -> tuple[float, ...]:
    spoken = sorted(word for word in words if not _NOT_A_WORD.fullmatch(word[2].strip()))
    return tuple((before[1] + after[0]) / 2 for before, after in pairwise(spoken))


def read_ctm(path: StrPath) -> dict[str, tuple[float, ...]]:
    """Read sync points from a CTM file of ``utterance channel start duration word`` lines.

    Parameters
    ----------
    path : path
        The file. Lines that start with ``;;`` are comments. Marks in brackets are no words, and of
        sclite's alternatives the first counts.

    Returns
    -------
    dict of str to tuple of float
        For each utterance, the middle of each gap between its words, in seconds.
    """
    words: dict[str, list[tuple[float, float, str]]] = {}
    channels: dict[str, str] = {}
    is_later_alternative = False
    for place, text in read_lines(path):
        if text.startswith(";;"):
            continue
        fields = text.split()
        if len(fields) < 5:
            raise ValueError(
                f"{place}: expected an utterance, a channel, a start, a duration and a word."
            )
        if fields[4].upper() in ("<ALT_BEGIN>", "<ALT>", "<ALT_END>"):
            is_later_alternative = fields[4].upper() == "<ALT>"
            continue
        if is_later_alternative:
            continue
        start, duration = (parse_number(field, place, "a time") for field in fields[2:4])
        if min(start, duration) < 0 or channels.setdefault(fields[0], fields[1]) != fields[1]:
            raise ValueError(f"{place}: a negative time, or a second channel of {fields[0]!r}.")
        words.setdefault(as_id(fields[0]), []).append((start, start + duration, fields[4]))
    if is_later_alternative:
        raise ValueError(f"{path}: an <ALT> has no <ALT_END>.")
    return {name: _between_words(own) for name, own in words.items()}


def read_textgrid(path: StrPath, tier: str | None = None) -> tuple[float, ...]:
    """Read sync points from a Praat TextGrid. It needs the ``textgrid`` extra.

    Parameters
    ----------
    path : path
        The file, in any form that Praat reads.
    tier : str, default=None
        The interval tier of words; by default the only one, or the one called "words".

    Returns
    -------
    tuple of float
        The middle of each gap between words, in seconds.
    """
    try:
        from parselmouth import PraatError, TextGrid, praat, read
    except ImportError as error:
        raise ImportError(
            "TextGrid files need the 'textgrid' extra, sklearn-tdsv[textgrid]."
        ) from error
    Path(path).open("rb").close()  # Praat's own message for a missing file is no OSError.
    try:
        grid = read(str(Path(path).resolve()))
    except PraatError as error:
        raise ValueError(
            f"{path} is not a TextGrid that Praat reads ({str(error).splitlines()[0]})."
        ) from error
    if not isinstance(grid, TextGrid):
        raise ValueError(f"{path} is not a TextGrid, but a {type(grid).__name__}.")
    ask = partial(praat.call, grid)
    numbers = range(1, ask("Get number of tiers") + 1)
    tiers = {ask("Get tier name", n): n for n in numbers if ask("Is interval tier", n)}
    names = (
        [tier]
        if tier
        else [name for name in tiers if len(tiers) == 1 or name.lower() in ("words", "word")]
    )
    if len(names) != 1 or names[0] not in tiers:
        raise ValueError(
            f"{path} has the interval tiers {list(tiers)}; name the one of words with `tier`."
        )
    number, questions = tiers[names[0]], ("start time", "end time", "label")
    return _between_words(
        tuple(ask(f"Get {what} of interval", number, n) for what in questions)
        for n in range(1, ask("Get number of intervals", number) + 1)
    )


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
            owner = (recording.name, recording.part)
            if owners.setdefault(found, owner) != owner or recording.segment:
                raise ValueError(
                    f"{source}: {found!r} must name one whole file, and fits {recording.name} "
                    "too or in part."
                )
            matched[recording] = replace(recording, sync_points=points[found])
    if not matched:
        raise ValueError(f"{source} names none of the protocol's files.")
    return matched
