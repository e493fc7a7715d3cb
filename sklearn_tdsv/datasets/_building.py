"""Write protocol folders, from labelled recordings or from lists in other formats."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from sklearn.utils import Bunch, check_random_state, check_scalar

from sklearn_tdsv._audio.decoding import read_audio
from sklearn_tdsv._audio.streams import open_stream
from sklearn_tdsv._base.progress import logger
from sklearn_tdsv._base.recording import Recording
from sklearn_tdsv._base.validation import Labels, as_recordings, label_codes
from sklearn_tdsv._scores.trials import (
    kind_of,
    pair_fairly,
    plan_models,
    sex_codes,
    share_free_speech,
)
from sklearn_tdsv.datasets._tables import StrPath, as_id, write_table

AUDIO_SUFFIXES = {
    f".{own}"
    for own in "3gp aac aif aiff amr au caf flac m4a mp3 mp4 ogg opus sph wav webm wma".split()  # noqa: SIM905
}
TABLES = ("background.csv", "enroll.csv", "trials.csv")


def _is_audio_file(path: Path) -> bool:
    """Go by the content, but keep a damaged recording, so that it is reported when it is read."""
    if path.suffix.lower() in AUDIO_SUFFIXES:
        return True
    with suppress(ValueError), open_stream(Recording(path)):
        return True
    return False


def load_folder(root: StrPath) -> Bunch:
    """List audio files kept as ``speaker/phrase/take.wav``, or ``speaker/take.wav``.

    Parameters
    ----------
    root : path
        The folder of speakers. Hidden files, and files that are not audio, are passed over.

    Returns
    -------
    sklearn.utils.Bunch
        As `load_recordings` returns it, in the order of the paths.
    """
    found = []
    for path in sorted([*Path(root).glob("*/*"), *Path(root).glob("*/*/**/*")]):
        parts = path.relative_to(root).parts
        if path.is_dir() or any(part.startswith(".") for part in parts):
            continue
        if _is_audio_file(path):
            found.append(
                (Recording(path), as_id(parts[0]), as_id(parts[1]) if len(parts) > 2 else "")
            )
        elif path.suffix.lower() in (".pcm", ".raw"):
            logger.warning("%s has no header. List it in a CSV file, with its pcm_format.", path)
    if not found:
        raise ValueError(f"{root} holds no audio files as speaker/phrase/take.wav.")
    audio, speakers, phrases = zip(*found, strict=True)
    return Bunch(
        audio=list(audio),
        speakers=np.array(speakers),
        phrases=np.array(phrases),
        sessions=np.full(len(audio), ""),
        sexes=np.full(len(audio), ""),
    )


def new_protocol_folder(folder: StrPath) -> Path:
    """Make the folder; one that already holds a protocol is never written over."""
    for name in TABLES:
        if Path(folder, name).exists():
            raise ValueError(f"{Path(folder, name)} exists; choose another folder, or delete it.")
    Path(folder).mkdir(parents=True, exist_ok=True)
    return Path(folder)


def _relative_paths(recordings: Sequence[Recording | None], folder: Path) -> list[str]:
    start = folder.resolve()
    relative = {
        own: Path(os.path.relpath(Path(own.source).resolve(), start)).as_posix()
        for own in set(recordings)
        if own
    }
    return [relative[own] if own else "" for own in recordings]


def write_rows(path: Path, recordings: Sequence[Recording], **labels: Any) -> None:
    """Write one table of a protocol, with only the columns that hold something."""
    columns = {
        **{name: list(values) for name, values in labels.items()},
        "path": _relative_paths(recordings, path.parent),
        "start": [f"{own.segment[0]:.4f}" if own.segment else "" for own in recordings],
        "end": [f"{own.segment[1]:.4f}" if own.segment else "" for own in recordings],
        "channel": ["" if own.channel is None else str(own.channel) for own in recordings],
        "pcm_format": [own.pcm_format or "" for own in recordings],
        "pcm_rate": [str(own.sample_rate or "") for own in recordings],
        "free_speech": ["1" if own.free_speech else "" for own in recordings],
        "sync_points": [
            " ".join(f"{point:.3f}" for point in own.sync_points) for own in recordings
        ],
    }
    write_table(path, {name: cells for name, cells in columns.items() if any(cells)})


def _on_disk(recording: Recording, path: Path) -> Recording:
    if isinstance(recording.source, str | os.PathLike) and recording.n_channels == 1:
        return recording
    import soundfile

    path.parent.mkdir(exist_ok=True)
    with path.open("xb") as file:
        soundfile.write(file, *read_audio(recording), "FLOAT", format="WAV")
    return Recording(path, recording.sync_points, recording.free_speech)


def _kaldi_safe(name: str) -> str:
    return re.sub(r"[\s%]", lambda found: quote(found[0]), name)


def make_protocol(
    folder: StrPath,
    audio: Any,
    speakers: Any,
    phrases: Any,
    sessions: Any = None,
    *,
    sexes: Any = None,
    background_share: float = 0.5,
    n_enroll: int = 1,
    max_impostor_trials: int = 100_000,
    random_state: Any = 0,
) -> None:
    """Write a protocol folder whose background and clients share no speaker.

    A model is a client's first `n_enroll` takes of a phrase, with half of their free speech. The
    other takes are tests, and the other free speech their second utterances.

    Parameters
    ----------
    folder : path
        Where to write. Files stay where they are; audio in memory is saved under ``audio/``.
    audio : sequence of audio
        The recordings.
    speakers, phrases, sessions : array-like of shape (n_recordings,)
        Their labels. A recording with no phrase counts as free speech. With sessions, a client is
        tested only on those that their model did not enroll.
    sexes : array-like of shape (n_recordings,), default=None
        With these, impostors are of the client's sex.
    background_share : float, default=0.5
        The share of speakers for the background; those who repeat no phrase go there first.
    n_enroll : int, default=1
        Takes in a model.
    max_impostor_trials : int, default=100_000
        Keep at most this many trials by other speakers.
    random_state : int, RandomState or None, default=0
        Seeds the split and the choice of trials.
    """
    recordings = as_recordings(audio, "audio")
    check_scalar(background_share, "background_share", (int, float), min_val=0, max_val=1)
    check_scalar(n_enroll, "n_enroll", Integral, min_val=1)
    check_scalar(max_impostor_trials, "max_impostor_trials", Integral, min_val=1)
    who, what, when = labels = Labels.of(len(recordings), speakers, phrases, sessions)
    if (who < 0).any():
        raise ValueError(f"Recording {who.argmin()} has no speaker.")
    is_take = (what >= 0) & [not recording.free_speech for recording in recordings]
    rng = check_random_state(random_state)
    able = np.unique([who[own[0]] for own in plan_models(who, what, is_take, n_enroll)[0]])
    clients = rng.permutation(able)[: round((1 - background_share) * (who.max() + 1))]
    if len(clients) < 2:
        raise ValueError(
            "A protocol needs two clients who repeat a phrase; lower background_share or add "
            "speakers."
        )
    is_client = np.isin(who, clients)
    models, tests = plan_models(who, what, is_take & is_client, n_enroll)
    sex_of = sex_codes(sexes, who)
    members, second_of = share_free_speech(who, is_take, models)
    rows, tested = pair_fairly(labels, sex_of, models, members, tests, max_impostor_trials, rng)

    folder = new_protocol_folder(folder)
    saved = np.array(
        [_on_disk(own, folder / "audio" / f"{n:05}.wav") for n, own in enumerate(recordings)]
    )
    speaker, phrase = np.array(speakers, str), np.where(what < 0, "", np.array(phrases, str))
    session = np.where(when >= 0, np.array(sessions, str), "")
    given = np.flatnonzero(label_codes(sexes, "sexes", len(who)) >= 0)
    spelled = dict(zip(sex_of[given], np.array(sexes, str, ndmin=1)[given], strict=True))
    sex = np.array([spelled.get(own, "") for own in sex_of])
    if not is_client.all():
        rest = ~is_client
        write_rows(
            folder / "background.csv",
            saved[rest].tolist(),
            speaker=speaker[rest],
            phrase=phrase[rest],
            session=session[rest],
            sex=sex[rest],
        )

    firsts = np.array([own[0] for own in models])
    names = np.array([_kaldi_safe(f"{speaker[first]}/{phrase[first]}") for first in firsts])
    model_of = np.repeat(np.arange(len(models)), [len(own) for own in members])
    speech = [replace(saved[at], free_speech=not is_take[at]) for own in members for at in own]
    write_rows(
        folder / "enroll.csv",
        speech,
        model=names[model_of],
        speaker=speaker[firsts][model_of],
        phrase=phrase[firsts][model_of],
    )

    claimed = firsts[rows]
    # A second utterance has no columns for a segment, and shares the attempt's others.
    seconds = [
        saved[at] if at >= 0 and saved[at].part == (None, *saved[test].part[1:]) else None
        for at, test in zip(second_of[tested], tested, strict=True)
    ]
    kinds = kind_of(who[claimed] == who[tested], what[claimed] == what[tested])
    write_rows(
        folder / "trials.csv",
        saved[tested].tolist(),
        model=names[rows],
        speaker=speaker[tested],
        kind=kinds,
        session=session[tested],
        sex=sex[tested],
        free_path=_relative_paths(seconds, folder),
    )
