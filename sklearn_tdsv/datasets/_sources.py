"""Recordings from any source that the commands take, and protocols from other toolkits' lists."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

from sklearn.utils import Bunch

from sklearn_tdsv._base.recording import Recording
from sklearn_tdsv.datasets._building import (
    AUDIO_SUFFIXES,
    load_folder,
    new_protocol_folder,
    write_rows,
)
from sklearn_tdsv.datasets._kaldi import load_kaldi
from sklearn_tdsv.datasets._lists import read_enrollment_list, read_trial_list
from sklearn_tdsv.datasets._protocol import load_recordings
from sklearn_tdsv.datasets._tables import StrPath, has_columns, parse_channel


def load_source(source: StrPath) -> Bunch:
    """Read a CSV list, a protocol folder's background, a Kaldi folder or a folder of speakers."""
    source = Path(source)
    if not source.is_dir():
        return load_recordings(source)
    if (source / "background.csv").exists():
        return load_recordings(source / "background.csv")
    return load_kaldi(source) if (source / "wav.scp").exists() else load_folder(source)


def import_protocol(
    folder: StrPath,
    trials: StrPath,
    audio: StrPath,
    *,
    enroll: StrPath | None = None,
    background: StrPath | None = None,
    pcm_format: str | None = None,
    pcm_rate: int | None = None,
) -> None:
    """Write a protocol folder from another toolkit's lists.

    Parameters
    ----------
    folder : path
        Where to write. The audio stays where it is.
    trials : path
        Anything `read_trial_list` reads.
    audio : path
        A Kaldi data folder with the lists' utterance ids, or the folder that the ids are paths
        in, with or without their suffix.
    enroll : path, default=None
        Anything `read_enrollment_list` reads. By default a model's name is its one utterance, as
        in VoxCeleb.
    background : path, default=None
        A CSV list, a Kaldi data folder, or a folder of ``speaker/phrase/take.wav``.
    pcm_format, pcm_rate : str and int, default=None
        As `Recording`'s `format` and `sample_rate`, if the files in `audio` have no header.
    """
    listed = read_trial_list(trials)
    claims, tests = zip(*listed.pairs, strict=True)
    models = {name: [name] for name in claims} if enroll is None else read_enrollment_list(enroll)
    if unknown := [name for name in claims if name not in models]:
        raise ValueError(f"{trials}: model {unknown[0]!r} is not in {enroll}.")
    kaldi = (
        load_kaldi(audio)
        if Path(audio, "wav.scp").exists()
        else Bunch(ids=[], audio=[], speakers=[])
    )
    by_id, speaker_of = (
        dict(zip(kaldi.ids, values, strict=True)) for values in (kaldi.audio, kaldi.speakers)
    )

    def locate(name: str) -> Recording | None:
        if name in by_id:
            return by_id[name]
        suffixes = ("", ".wav", *sorted(AUDIO_SUFFIXES), *[".pcm", ".raw"] * bool(pcm_format))
        for inner, suffix in product(("", "enrollment", "evaluation"), suffixes):  # As SdSV has it.
            if (path := Path(audio, inner, name.replace("\\", "/") + suffix)).is_file():
                return Recording(path, format=pcm_format, sample_rate=pcm_rate)
        return None

    @cache
    def find(name: str, has_sides: bool) -> Recording:
        stem, side = name.rsplit(":", 1) if has_sides and ":" in name else (name, "a" * has_sides)
        if (found := locate(stem)) is None:
            hint = "" if pcm_format else " (for a .pcm or .raw file, state its format and rate)"
            raise ValueError(f"{audio} has no audio for {stem!r}{hint}.")
        # A Kaldi folder that names a channel has already chosen it.
        return (
            found
            if found.channel is not None
            else replace(found, channel=parse_channel(side, name))
        )

    def find_all(names: Sequence[str], listed_in: StrPath) -> list[Recording]:
        has_sides = has_columns(listed_in, ["modelid", "side"])
        return [find(name, has_sides) for name in names]

    owners, takes = zip(
        *((name, take) for name, own in models.items() for take in own), strict=True
    )
    enrolled, tested = find_all(takes, enroll or trials), find_all(tests, trials)
    others = None if background is None else load_source(background)
    folder = new_protocol_folder(folder)
    write_rows(
        folder / "enroll.csv",
        enrolled,
        model=owners,
        speaker=[speaker_of.get(name, "") for name in takes],
    )
    kinds = () if listed.kinds is None else listed.kinds
    write_rows(
        folder / "trials.csv",
        tested,
        model=claims,
        test=tests,
        speaker=[speaker_of.get(name, "") for name in tests],
        kind=kinds,
    )
    if others is not None:
        write_rows(
            folder / "background.csv",
            others.audio,
            speaker=others.speakers,
            phrase=others.phrases,
            session=others.sessions,
        )
