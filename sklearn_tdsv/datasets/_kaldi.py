"""Kaldi data folders."""

import math
from pathlib import Path

import numpy as np
from sklearn.utils import Bunch

from sklearn_tdsv._base.recording import Recording
from sklearn_tdsv.datasets._tables import StrPath, as_id, parse_channel, parse_number, read_lines


def _entries(path: Path, *, may_be_bare: bool = False) -> dict[str, tuple[str, str]]:
    """Map the id that starts each line to the line's place and its remaining text."""
    entries: dict[str, tuple[str, str]] = {}
    for place, text in read_lines(path):
        name, *rest = text.split(maxsplit=1)
        if as_id(name) in entries or not (rest or may_be_bare):
            raise ValueError(f"{place}: {name!r} stands twice, or with nothing after it.")
        entries[as_id(name)] = place, "".join(rest)
    return entries


def _audio_path(folder: Path, place: str, text: str) -> Path:
    if text.endswith("|") or text.startswith("|") or text == "-":
        raise ValueError(
            f"{place}: a piped command is never run; convert the audio and list the file."
        )
    path = Path(text)
    # Kaldi reads paths from the recipe's folder, which is usually the current one.
    return path if path.exists() or not (folder / path).exists() else folder / path


def load_kaldi(folder: StrPath) -> Bunch:
    """Read a Kaldi data folder: ``wav.scp``, ``utt2spk``, and any other files that help.

    Those are ``segments``, ``text`` and ``spk2gender``.

    A piped command in ``wav.scp`` is refused, never run. A relative path is looked for from the
    current folder, as Kaldi does, and then from the data folder.

    Parameters
    ----------
    folder : path
        The data folder.

    Returns
    -------
    sklearn.utils.Bunch
        As `load_recordings` returns it, with ``text`` as the phrases, and the utterance ``ids``.
    """
    folder = Path(folder)
    files = {
        name: _audio_path(folder, *entry) for name, entry in _entries(folder / "wav.scp").items()
    }
    audio = {name: Recording(path) for name, path in files.items()}
    if (folder / "segments").exists():
        audio = {}
        for name, (place, text) in _entries(folder / "segments").items():
            source, *times = text.split()
            if len(times) not in (2, 3) or as_id(source) not in files:
                raise ValueError(
                    f"{place}: expected an utterance, a recording of wav.scp, a start, an end "
                    "and perhaps a channel."
                )
            start, end = (parse_number(time, place, "a time") for time in times[:2])
            audio[name] = Recording(
                files[as_id(source)],
                segment=(start, math.inf if end == -1 else end),
                channel=parse_channel("".join(times[2:]), place),
            )
    speakers = _entries(folder / "utt2spk")
    texts = _entries(folder / "text", may_be_bare=True) if (folder / "text").exists() else {}
    sexes = _entries(folder / "spk2gender") if (folder / "spk2gender").exists() else {}
    if missing := [name for name in audio if name not in speakers]:
        raise ValueError(f"{folder / 'utt2spk'}: no speaker for utterance {missing[0]!r}.")
    return Bunch(
        ids=list(audio),
        audio=list(audio.values()),
        speakers=np.array([as_id(speakers[name][1]) for name in audio]),
        phrases=np.array([" ".join(as_id(texts.get(name, ("", ""))[1]).split()) for name in audio]),
        sessions=np.full(len(audio), ""),
        sexes=np.array([sexes.get(as_id(speakers[name][1]), ("", ""))[1] for name in audio]),
    )
