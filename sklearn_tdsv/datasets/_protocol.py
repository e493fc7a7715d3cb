"""Protocol folders: background.csv, enroll.csv and trials.csv."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import Bunch, check_random_state

from sklearn_tdsv._base.progress import logger
from sklearn_tdsv._base.recording import Recording
from sklearn_tdsv._scores.trials import KINDS, Trial, as_object_array, split_speakers
from sklearn_tdsv.datasets._tables import StrPath, Table, parse_channel, read_table

UNSPECIFIED = "nontarget"  # The kind of a non-target trial in a list that says no more.


class _Recordings:
    """Make one `Recording` for each distinct row, so that trials share them."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Recording] = {}

    def of(self, table: Table, column: str = "path") -> list[Any]:
        is_main = column == "path"
        cells = [table.ids(name if is_main else "") for name in ("sync_points", "start", "end")]
        cells += [table.ids(name) for name in ("channel", "pcm_format", "pcm_rate")]
        free = table.flags("free_speech") if is_main else [True] * len(table.lines)
        recordings = []
        for row, key in enumerate(zip(table.paths(column), free, *cells, strict=True)):
            if key[0] and key not in self._made:
                self._made[key] = self._parse(table, row, *key)
            recordings.append(self._made.get(key))
        return recordings

    @staticmethod
    def _parse(
        table: Table,
        row: int,
        path: str,
        free: bool,
        points: str,
        start: str,
        end: str,
        channel: str,
        pcm_format: str,
        pcm_rate: str,
    ) -> Recording:
        seconds = [table.number(point, row, "a sync point") for point in points.split()]
        segment = None
        if start or end:
            segment = (
                table.number(start or "0", row, "start"),
                table.number(end or "inf", row, "end"),
            )
        number = parse_channel(channel, table.place(row))
        rate = table.number(pcm_rate or "0", row, "pcm_rate")
        if pcm_format and not 1000 <= rate < 2**31:
            raise ValueError(
                f"{table.place(row)}: pcm_format needs a pcm_rate in Hz, such as 16000."
            )
        try:
            return Recording(
                path, seconds, free, pcm_format or None, segment, number, round(rate) or None
            )
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{table.place(row)}: {error}") from None


def parse_kinds(table: Table, column: str = "kind") -> np.ndarray:
    """Read a column of kinds of trial."""
    cells = table.columns[column]
    spelled = {
        cell: cell.lower().replace(" ", "_").replace("-", "_") for cell in dict.fromkeys(cells)
    }
    for cell, kind in spelled.items():
        if kind not in (*KINDS, UNSPECIFIED):
            raise ValueError(
                f"{table.place(cells.index(cell))}: {column} is {cell!r}; use {', '.join(KINDS)} "
                f"or {UNSPECIFIED}."
            )
    return np.array([spelled[cell] for cell in cells])


def check_key(kinds: np.ndarray, path: StrPath) -> None:
    """Refuse a key on which no error rate is defined."""
    if (kinds == "target").all() or (kinds != "target").all():
        missing = "non-target" if kinds[0] == "target" else "target"
        raise ValueError(
            f"{path}: no {missing} trial; error rates need both targets and non-targets."
        )


def check_no_repeats(keys: Sequence[Hashable], place: Any, what: str) -> None:
    """Refuse a row that stands twice; `place` names a row from its position."""
    first: dict[Hashable, int] = {}
    for row, key in enumerate(keys):
        if first.setdefault(key, row) != row:
            raise ValueError(f"{place(row)}: duplicate {what}, first at {place(first[key])}.")


def load_recordings(path: StrPath) -> Bunch:
    """Read a list of recordings in the form of ``background.csv``.

    Parameters
    ----------
    path : path
        A CSV file with a ``path`` column, and perhaps ``speaker``, ``phrase``, ``session`` and
        ``sex``.

    Returns
    -------
    sklearn.utils.Bunch
        ``audio``: a list of `Recording`. ``speakers``, ``phrases``, ``sessions``, ``sexes``:
        arrays of text, blank where unknown.
    """
    table = read_table(path, ["path"])
    labels = {f"{name}s": np.array(table.ids(name)) for name in ("speaker", "phrase", "session")}
    return Bunch(audio=_Recordings().of(table), **labels, sexes=np.array(table.ids("sex")))


@dataclass(frozen=True, eq=False, repr=False)
class Protocol:
    """The contents of a protocol folder. Rows that name the same audio share one `Recording`.

    Attributes
    ----------
    background : sklearn.utils.Bunch or None
        As `load_recordings` returns it.
    models : dict of str to tuple of Recording
        Each model's enrollment speech.
    model_speakers : dict of str to str
        Whose each model is; blank where unknown.
    claims : ndarray of str of shape (n_trials,)
        The model of each trial.
    tests, free_tests : list of Recording
        Each trial's attempt, and its second utterance or None.
    kinds : ndarray of str or None
        The answer key.
    test_speakers : ndarray of str
        Who really speaks; blank where unknown.
    columns : dict of str to list of str
        The cells of ``trials.csv``.
    model_columns : dict of str to dict
        For each column of ``enroll.csv``, the cell in each model's first row.
    speakers : ndarray of str of shape (n_trials, 2)
        The claimed and the real speaker of each trial, as `metrics.confidence_interval` takes them.
    """

    background: Bunch | None
    models: dict[str, tuple[Recording, ...]]
    model_speakers: dict[str, str]
    claims: np.ndarray
    tests: list[Recording]
    free_tests: list[Recording | None]
    kinds: np.ndarray | None
    test_speakers: np.ndarray
    columns: dict[str, list[str]]
    model_columns: dict[str, dict[str, str]] = field(default_factory=dict)

    @property
    def speakers(self) -> np.ndarray:
        """The claimed and the real speaker of each trial."""
        claimed = [self.model_speakers[name] for name in self.claims.tolist()]
        return np.column_stack([claimed, self.test_speakers])

    @property
    def client_audio(self) -> list[Recording]:
        """The distinct recordings of enrollments and attempts."""
        return list(dict.fromkeys(chain(*self.models.values(), self.tests)))

    def __repr__(self) -> str:
        return f"<Protocol: {len(self.models)} models, {len(self.claims)} trials>"


def load_protocol(folder: StrPath, *, background: bool = True) -> Protocol:
    """Read and cross-check a protocol folder. No audio is opened.

    Parameters
    ----------
    folder : path
        With ``enroll.csv``, ``trials.csv`` and perhaps ``background.csv``.
    background : bool, default=True
        Read ``background.csv`` if it is there.

    Returns
    -------
    Protocol
    """
    folder, recordings = Path(folder), _Recordings()
    enroll, trials = (
        read_table(folder / name, ["model", "path"]) for name in ("enroll.csv", "trials.csv")
    )
    names, speech = enroll.ids("model"), recordings.of(enroll)
    check_no_repeats(list(zip(names, speech, strict=True)), enroll.place, "enrollment")
    models: dict[str, list[Recording]] = {}
    owners: dict[str, str] = {}
    for row, (name, recording, speaker) in enumerate(
        zip(names, speech, enroll.ids("speaker"), strict=True)
    ):
        models.setdefault(name, []).append(recording)
        owners[name] = owners.get(name) or speaker
        if speaker not in ("", owners[name]):
            raise ValueError(
                f"{enroll.place(row)}: model {name!r} is both {owners[name]!r} and {speaker!r}."
            )
    for name, own in models.items():
        if all(recording.free_speech for recording in own):
            raise ValueError(
                f"{enroll.place(names.index(name))}: model {name!r} has only free speech."
            )

    claims, tests, free_tests = (
        trials.ids("model"),
        recordings.of(trials),
        recordings.of(trials, "free_path"),
    )
    for row, name in enumerate(claims):
        if name not in models:
            raise ValueError(f"{trials.place(row)}: model {name!r} is not in {enroll.path.name}.")
    keys = [
        (name, test.source, test.part, free)
        for name, test, free in zip(claims, tests, free_tests, strict=True)
    ]
    check_no_repeats(keys, trials.place, "trial")
    kinds = parse_kinds(trials) if any(trials.columns.get("kind", ())) else None
    if kinds is not None:
        check_key(kinds, trials.path)

    others = None
    if background and (folder / "background.csv").exists():
        others = load_recordings(folder / "background.csv")
        if shared := sorted(
            set(others.speakers.tolist()) & {*owners.values(), *trials.ids("speaker")} - {""}
        ):
            raise ValueError(
                f"{folder / 'background.csv'}: speaker {', '.join(map(repr, shared))} is also a "
                "client, "
                "which would bias the results. Keep the two sets apart."
            )
    for name, test in zip(claims, tests, strict=True):
        if test in models[name]:
            logger.warning("Model %r is tested on %s, which it enrolled.", name, test.name)
    return Protocol(
        others,
        {name: tuple(own) for name, own in models.items()},
        owners,
        np.array(claims),
        tests,
        free_tests,
        kinds,
        np.array(trials.ids("speaker")),
        trials.columns,
        {
            name: dict(zip(names[::-1], cells[::-1], strict=True))
            for name, cells in enroll.columns.items()
        },
    )


def load_trials(
    folder: StrPath,
    n_groups: int | None = None,
    *,
    kinds: Sequence[str] | None = None,
    features: Any = None,
    random_state: Any = 0,
) -> Bunch:
    """Read a protocol folder as trials for `TrialScorer`.

    Parameters
    ----------
    folder : path
        A protocol folder with an answer key.
    n_groups : int, default=None
        Split the speakers into groups, and keep only the trials within a group. It needs the
        ``speaker`` columns.
    kinds : sequence of str, default=None
        Keep only these kinds of trial, and targets.
    features : fitted front end, default=None
        Put its output in the trials, in place of audio.
    random_state : int, RandomState or None, default=0
        Seeds the split.

    Returns
    -------
    sklearn.utils.Bunch
        ``trials``, ``is_target``, ``kinds``, ``groups`` (or None), and ``rows``: each trial's
        position among the rows of ``trials.csv``.
    """
    protocol = load_protocol(folder, background=False)
    if protocol.kinds is None:
        raise ValueError(f"{Path(folder, 'trials.csv')} has no kind column.")
    if kinds is not None and not set(kinds) <= {*KINDS, UNSPECIFIED}:
        raise ValueError(f"kinds must be a list of some of {KINDS}, not {kinds!r}.")
    keep = np.isin(protocol.kinds, ["target", *(protocol.kinds if kinds is None else kinds)])
    groups = None
    if n_groups is not None:
        if (protocol.speakers == "").any():
            raise ValueError(
                f"Groups need the speaker of every row of enroll.csv and trials.csv in {folder}."
            )
        claimed, real = split_speakers(
            protocol.speakers.T.ravel(), n_groups, check_random_state(random_state)
        ).reshape(2, -1)
        keep &= claimed == real
        groups = claimed[keep]
    rows = np.flatnonzero(keep)
    audio = list(dict.fromkeys([*protocol.client_audio, *filter(None, protocol.free_tests)]))
    item_of: dict[Any, Any] = dict(
        zip(audio, audio if features is None else features.transform(audio), strict=True)
    )
    models = {name: tuple(map(item_of.get, speech)) for name, speech in protocol.models.items()}
    trials = [
        Trial(
            models[protocol.claims[row]],
            item_of[protocol.tests[row]],
            item_of.get(protocol.free_tests[row]),
            str(protocol.kinds[row]),
            protocol.model_speakers[protocol.claims[row]] or None,
            str(protocol.test_speakers[row]) or None,
        )
        for row in rows
    ]
    kept = protocol.kinds[rows]
    return Bunch(
        trials=as_object_array(trials),
        is_target=kept == "target",
        kinds=kept,
        groups=groups,
        rows=rows,
    )
