"""The model file: an uncompressed ZIP of one JSON header and some .npy arrays, with no pickle."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock

from sklearn_tdsv._template.matching import MAX_FRAMES, Space, Takes, Template
from sklearn_tdsv._template.trajectories import N_INPUTS
from sklearn_tdsv._verifier.familiarity import OUTLINE_FRAMES, KnownPhrases
from sklearn_tdsv._verifier.threshold import Calibration, Tail

FORMAT_VERSION = 1
MAX_BYTES = 1 << 30
_FORMAT = "sklearn-tdsv"
_HEADER = "header.json"
_MAX_HEADER_BYTES = 1 << 24
BACKGROUND_ARRAYS = ("mean", "voice_projection", "phrase_projection", "voice_codes", "phrase_codes")


class ModelFileError(ValueError):
    """A model file is damaged, too large, or from a newer release."""


class Contents(NamedTuple):
    """All that a verifier is."""

    settings: dict[str, Any]
    calibration: Calibration
    background: dict[str, np.ndarray]
    phrases: KnownPhrases
    models: dict[str, Template]


def lock(path: str | os.PathLike) -> FileLock:
    """Return the lock, between processes and threads, on changes to a model file."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(2, "No such folder", str(target.parent))
    return FileLock(f"{target}.lock", mode=0o600, is_singleton=True)


def _columns(model: Template) -> dict[str, np.ndarray]:
    return {
        "voice": model.takes.voice.vectors,
        "voice_commonness": model.takes.voice.commonness,
        "phrase": model.takes.phrase.vectors,
        "phrase_commonness": model.takes.phrase.commonness,
        "weights": model.takes.weights,
        "free": model.free.vectors,
        "free_commonness": model.free.commonness,
    }


def write(path: str | os.PathLike, contents: Contents) -> None:
    """Replace the file in one step, readable by its owner only."""
    speakers = [
        {
            "name": name,
            "take_frames": np.diff(model.takes.offsets).tolist(),
            "free_frames": len(model.free.vectors),
            "handicap": model.handicap.tolist(),
            "novelty": model.novelty,
        }
        for name, model in contents.models.items()
    ]
    header = {"format": _FORMAT, "version": FORMAT_VERSION, "settings": contents.settings}
    header |= {"calibration": contents.calibration._asdict(), "speakers": speakers}
    header["n_known_phrases"] = len(contents.phrases.bounds)
    text = json.dumps(header, indent=1).encode()
    by_model = [_columns(model) for model in contents.models.values()]
    columns = {
        name: [array] for name, array in (contents.background | contents.phrases._asdict()).items()
    }
    columns |= {name: [own[name] for own in by_model] for name in (by_model[0] if by_model else ())}
    size = len(text) + sum(256 + sum(part.nbytes for part in parts) for parts in columns.values())
    if size > MAX_BYTES or len(text) > _MAX_HEADER_BYTES:
        raise ModelFileError(
            f"{path} would pass the limit of {MAX_BYTES >> 20} MiB; split the speakers."
        )

    target = Path(path).resolve()
    # One fixed name: what a killed process leaves behind goes with the next save.
    partial = target.with_name(f"{target.name}.partial")
    with lock(target):
        partial.unlink(missing_ok=True)
        try:
            with open(
                partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)
            ) as file:
                with zipfile.ZipFile(file, "w") as archive:
                    archive.writestr(zipfile.ZipInfo(_HEADER), text)
                    for name, parts in columns.items():
                        with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                            np.save(member, np.concatenate(parts).astype("<f4", copy=False))
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def _array(archive: zipfile.ZipFile, name: str, *shape: int | None) -> np.ndarray:
    """Read an array, and check all that the kernels take on trust."""
    with archive.open(f"{name}.npy") as member:
        np.lib.format.read_magic(member)
        found, is_transposed, dtype = np.lib.format.read_array_header_1_0(member)
        fits = len(found) == len(shape) and all(
            size == wanted or (wanted is None and size > 0)
            for size, wanted in zip(found, shape, strict=True)
        )
        if not fits or is_transposed or dtype != "<f4":
            raise ValueError(f"{name} has the wrong shape or type")
        array = np.frombuffer(member.read(), dtype).reshape(found).astype(np.float32)
    if array.size and not -1e6 < array.min() <= array.max() < 1e6:
        raise ValueError(f"{name} holds values out of range")
    return array


def _models(archive: zipfile.ZipFile, speakers: list[dict], n_phrase: int) -> dict[str, Template]:
    if not speakers:
        return {}
    offsets = [np.cumsum([0, *speaker["take_frames"]]) for speaker in speakers]
    take_ends = np.cumsum([own[-1] for own in offsets])
    free_ends = np.cumsum([speaker["free_frames"] for speaker in speakers])

    def by_speaker(name: str, ends: np.ndarray, *width: int) -> list[np.ndarray]:
        return np.split(_array(archive, name, ends[-1], *width), ends[:-1])

    def spaces(name: str, ends: np.ndarray, width: int) -> list[Space]:
        return list(
            map(Space, by_speaker(name, ends, width), by_speaker(f"{name}_commonness", ends))
        )

    voices, phrases = spaces("voice", take_ends, N_INPUTS), spaces("phrase", take_ends, n_phrase)
    all_takes = map(Takes, voices, phrases, by_speaker("weights", take_ends), offsets)
    models = {}
    for speaker, takes, free in zip(
        speakers, all_takes, spaces("free", free_ends, N_INPUTS), strict=True
    ):
        handicap, lengths = np.array(speaker["handicap"], float).reshape(2), np.diff(takes.offsets)
        is_sound = (
            0 < lengths.min() <= lengths.max() <= MAX_FRAMES
            and takes.weights.min() > 0
            and 0 <= speaker["novelty"] <= 1
        )
        if not (is_sound and isinstance(speaker["name"], str) and np.isfinite(handicap).all()):
            raise ValueError(f"the entry of {speaker['name']!r} is not valid")
        models[speaker["name"]] = Template(takes, handicap, free, speaker["novelty"])
    return models


def _contents(archive: zipfile.ZipFile, path: Any) -> Contents:
    if (
        sum(member.file_size for member in archive.infolist()) > MAX_BYTES
        or archive.getinfo(_HEADER).file_size > _MAX_HEADER_BYTES
    ):
        raise ModelFileError(f"{path} unpacks to more than the limit of {MAX_BYTES >> 20} MiB.")
    header = json.loads(archive.read(_HEADER))
    if header["format"] != _FORMAT or header["version"] < 1:
        raise ValueError("its header names another format")
    if header["version"] > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format version {header['version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade sklearn-tdsv."
        )
    calibration = Calibration(**{kind: Tail(*tail) for kind, tail in header["calibration"].items()})
    if not (np.isfinite(calibration).all() and all(tail.scale > 0 for tail in calibration)):
        raise ValueError("its calibration is not valid")
    n_phrase = header["settings"]["n_phrase_components"]
    shapes = [
        (N_INPUTS,),
        (N_INPUTS, N_INPUTS),
        (N_INPUTS, n_phrase),
        (None, N_INPUTS),
        (None, n_phrase),
    ]
    background = {
        name: _array(archive, name, *shape)
        for name, shape in zip(BACKGROUND_ARRAYS, shapes, strict=True)
    }
    n_known = header["n_known_phrases"]
    phrases = KnownPhrases(
        _array(archive, "outlines", n_known, OUTLINE_FRAMES, n_phrase),
        _array(archive, "bounds", n_known, 2),
    )
    return Contents(
        header["settings"],
        calibration,
        background,
        phrases,
        _models(archive, header["speakers"], n_phrase),
    )


def read(path: str | os.PathLike, build: Any) -> Any:
    """Check a file, and return ``build(contents)``."""
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return build(_contents(archive, path))
        except (ModelFileError, MemoryError):
            raise
        except (
            Exception
        ) as error:  # Damage surfaces as a dozen types, from zipfile, json and NumPy.
            raise ModelFileError(
                f"{path} is damaged, or is not a tdsv model file ({error})."
            ) from error
