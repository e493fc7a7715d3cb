"""Read model files of format 1: an uncompressed ZIP of a JSON header and some .npy arrays."""

import json
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from sklearn_tdsv._base.utterance import Utterance
from sklearn_tdsv._base.validation import check_stored_array
from sklearn_tdsv._scores.engine import Branch, Chain, Engine
from sklearn_tdsv._template.codebook_normalizer import CodebookNormalizer
from sklearn_tdsv._template.learned_features import LearnedFeatures
from sklearn_tdsv._template.matching import MAX_FRAMES
from sklearn_tdsv._template.template_scorer import TemplateScorer
from sklearn_tdsv._template.trajectories import N_INPUTS
from sklearn_tdsv._verifier.calibration import (
    Calibration,
    Tail,
    check_calibration,
    normal_quantiles,
)
from sklearn_tdsv._verifier.errors import ModelFileError, reading
from sklearn_tdsv._verifier.header import Header, write_header
from sklearn_tdsv._verifier.known_phrases import KnownPhrases
from sklearn_tdsv._verifier.names import canonical_name
from sklearn_tdsv._verifier.system import System, name_background
from sklearn_tdsv._verifier.voiceprint import Voiceprint, join_entries, make_entry

MAX_BYTES = 1 << 30
_HEADER = "header.json"
_MAX_HEADER_BYTES = 1 << 24


def _array(archive: zipfile.ZipFile, name: str, *shape: int | None) -> np.ndarray:
    with archive.open(f"{name}.npy") as member:
        np.lib.format.read_magic(member)
        found, is_transposed, dtype = np.lib.format.read_array_header_1_0(member)
        # From the bytes that are there, so that a false shape allocates nothing.
        array = np.frombuffer(member.read(), dtype).reshape(
            found, order="F" if is_transposed else "C"
        )
    check_stored_array(array, *shape)
    return array.copy()


def _engine(archive: zipfile.ZipFile, settings: dict[str, Any]) -> Engine:
    rate, band, n_phrase = (
        settings["sample_rate"],
        tuple(settings["band"]),
        settings["n_phrase_components"],
    )
    features, codebook = (
        LearnedFeatures(rate, band=band, n_phrase_components=n_phrase),
        CodebookNormalizer(),
    )
    features.sample_rate_, features.band_ = rate, band
    features.mean_ = _array(archive, "mean", None)
    features.voice_projection_ = _array(archive, "voice_projection", None, None)
    features.phrase_projection_ = _array(archive, "phrase_projection", None, None)
    codebook.voice_codes_ = _array(archive, "voice_codes", None, N_INPUTS)
    codebook.phrase_codes_ = _array(archive, "phrase_codes", None, n_phrase)
    for step in (features, codebook):
        step.restore()
    codebook.front_end_ = features.provenance_
    # Its threshold was set on scores that got nothing back for noise.
    scorer = TemplateScorer(settings["phrase_weight"], settings["phrase_margin"], noise_allowance=0)
    scorer = scorer.with_models({})
    scorer.n_phrase_components_ = n_phrase
    scorer.front_end_ = codebook.provenance_after(features.provenance_)
    chain = Chain([FrozenEstimator(features)], [FrozenEstimator(codebook)], [])
    return Engine([chain], [Branch(0, FrozenEstimator(scorer))])


def _calibration(tails: dict[str, list[float]], engine: Engine) -> Calibration:
    """Give the voice the bar that format 1's normal tails set, and the words today's.

    There one score had to pass the tails of impostors and of wrong phrases, and for a new phrase a
    higher one.
    """
    known, novel, fused = (
        normal_quantiles("voice", *tails[name]) for name in ("known", "novel", "fused")
    )
    bar = np.maximum(known, normal_quantiles("phrase", *tails["wrong_phrase"]))
    rise = np.full(3, max(novel[1] - bar[1], 0))
    ratio = tails["fused"][1] / tails["known"][1]
    return check_calibration(
        {
            "voice": Tail(bar, {"novelty": rise}),
            "phrase": Tail(engine.known_tails["phrase"], {}),
            "joint": Tail(fused + ratio * (bar - known), {"novelty": ratio * rise}),
        }
    )


def _people(
    archive: zipfile.ZipFile, speakers: list[dict], system: System, n_phrase: int
) -> dict[str, Voiceprint]:
    if not speakers:
        return {}
    take_lengths = [length for speaker in speakers for length in speaker["take_frames"]]
    free_lengths = [speaker["free_frames"] for speaker in speakers]
    if not 0 < min(take_lengths) <= max(take_lengths) <= MAX_FRAMES or min(free_lengths) < 0:
        raise ValueError("a take has a length that is not valid")

    def pieces(name: str, lengths: list[int], *width: int) -> Iterator[np.ndarray]:
        return iter(np.split(_array(archive, name, sum(lengths), *width), np.cumsum(lengths)[:-1]))

    voice, weights = pieces("voice", take_lengths, N_INPUTS), pieces("weights", take_lengths)
    columns = {
        name: pieces(name, take_lengths) for name in ("voice_commonness", "phrase_commonness")
    }
    columns["phrase"] = pieces("phrase", take_lengths, n_phrase)
    all_free = zip(
        pieces("free", free_lengths, N_INPUTS), pieces("free_commonness", free_lengths), strict=True
    )
    make = partial(Utterance, front_end=system.engine.models[0].front_end_)
    people = {}
    for speaker, (free, commonness) in zip(speakers, all_free, strict=True):
        speech = [
            make(
                next(voice),
                weights=next(weights),
                columns={name: next(own) for name, own in columns.items()},
            )
            for _ in speaker["take_frames"]
        ]
        if len(free):
            speech.append(
                make(
                    free,
                    free_speech=True,
                    weights=np.ones_like(commonness),
                    columns={"voice_commonness": commonness},
                )
            )
        entries = [make_entry((own,), exact=True) | {"unchecked": True} for own in speech]
        people[canonical_name(speaker["name"])] = join_entries(system.background, entries)
    return people


def read_format1(file: IO[bytes], path: Any) -> tuple[Header, dict[str, Voiceprint]]:
    """Check a file, and convert all that it holds. The frames keep their 32 bits."""
    with reading(path, "tdsv model file", ModelFileError), zipfile.ZipFile(file) as archive:
        if (
            sum(member.file_size for member in archive.infolist()) > MAX_BYTES
            or archive.getinfo(_HEADER).file_size > _MAX_HEADER_BYTES
        ):
            raise ModelFileError(f"{path} unpacks to more than the limit of {MAX_BYTES >> 20} MiB.")
        header = json.loads(archive.read(_HEADER))
        if header["format"] != "sklearn-tdsv" or header["version"] != 1:
            raise ValueError("its header names another format")
        settings, n_known = header["settings"], header["n_known_phrases"]
        engine, n_phrase = _engine(archive, settings), settings["n_phrase_components"]
        known = KnownPhrases(
            _array(archive, "outlines", n_known, None, n_phrase),
            _array(archive, "bounds", n_known, 2),
        )
        calibration = _calibration(header["calibration"], engine)
        rate, false_rejects = settings["false_accept_rate"], settings["false_reject_rate"]
        measured = {} if false_rejects is None else {rate: false_rejects}
        system = System(engine, name_background(engine), known, calibration, calibration, measured)
        parameters = {
            "false_accept_rate": rate,
            "sample_rate": settings["sample_rate"],
            "band": tuple(settings["band"]),
        }
        return write_header(parameters, system), _people(
            archive, header["speakers"], system, n_phrase
        )
