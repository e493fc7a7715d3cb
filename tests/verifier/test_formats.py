"""Every format that was ever released opens whole.

The files in `data` hold synthetic voices, saved when their format was new. Never make them again.
"""

import hashlib
import io
import json
import shutil
import zipfile

import numpy as np
import pytest
from scipy.stats import norm

from sklearn_tdsv import ModelFileError, PassphraseVerifier, Voiceprint
from sklearn_tdsv._verifier import format1

HASHES = {
    "version1.tdsv": "2d8618a8db4382f821215b3a4f579ec4f51b1a5bfc1c8a25e45c550f9fa17edb",
    "version1.voiceprint": "4a504935adf27d0dfa664a0163600d7a6e1fe3295fe96343b6cdb328a0ae908d",
    "version2-mporas.tdsv": "e553723e951d75fc7010883d3cea8f9a929197541160f9fe770c15e3af173ab1",
    "version2.tdsv": "8e8ffd733a51bcae01378db52a10e083068818c96aef793aff5840bd924f0fef",
}


@pytest.mark.parametrize("name", HASHES)
def test_no_fixture_has_changed(data_folder, name):
    assert hashlib.sha256((data_folder / name).read_bytes()).hexdigest() == HASHES[name]


@pytest.fixture
def old_file(data_folder, tmp_path):
    return shutil.copy(data_folder / "version1.tdsv", tmp_path / "voices.tdsv")


@pytest.mark.parametrize("migrated", [False, True])
def test_format_1_keeps_its_people_free_speech_background_and_threshold(
    data_folder, old_file, tdsv, migrated
):
    expected, attempt = (
        json.loads((data_folder / "version1.json").read_text()),
        data_folder / "version1.flac",
    )
    if migrated:
        assert tdsv("upgrade", old_file)[0] == 0 and old_file.read_bytes().startswith(b"SQLite")
    verifier = PassphraseVerifier.load(old_file)
    assert verifier.names_ == list(expected["scores"]) and verifier.false_reject_rate_ == 0.5
    utterances = verifier.front_end_.transform([attempt])
    scores = [alone for alone, _ in expected["scores"].values()]
    np.testing.assert_allclose(verifier.scorer_.transform(utterances)[0], scores, atol=1e-3)
    # What the release gave for these two.
    free = verifier.scorer_.score_free_speech(utterances * 2, verifier.names_)
    np.testing.assert_allclose(free, [0.6035, 0.0847], atol=1e-3)
    voice, phrase = verifier.scorer_.score_parts(utterances)[0, 0, :2]
    deviate = norm.isf(0.01) + (0.75 * voice + 0.25 * phrase - expected["threshold"]) / 0.086
    assert verifier.verify("alice", attempt).evidence["voice"] == pytest.approx(deviate, abs=0.01)
    assert verifier.identify(attempt) == "alice" and not verifier.verify("bob", attempt)


def test_reading_format_1_writes_nothing(old_file):
    before = old_file.read_bytes()
    assert PassphraseVerifier.load(old_file).names_
    assert old_file.read_bytes() == before and list(old_file.parent.iterdir()) == [old_file]


def test_an_attempt_on_a_person_of_format_1_must_be_speech(old_file):
    """That release enrolled any sound, which the same sound would then match."""
    time = np.arange(16_000) / 8000
    gusts = np.random.default_rng(0).normal(0, 0.1, len(time)) * np.sin(1.5 * np.pi * time) ** 2
    assert PassphraseVerifier.load(old_file).verify("alice", (gusts, 8000)).reason == "no speech"


@pytest.mark.parametrize("name", ["version2.tdsv", "version2-mporas.tdsv"])
def test_format_2_keeps_its_scores(data_folder, name):
    verifier = PassphraseVerifier.load(data_folder / name)
    expected = json.loads((data_folder / "version2.json").read_text())[name]
    assert verifier.names_ == list(expected)
    for who, scores in expected.items():
        found = [
            verifier.verify(who, data_folder / "version1.flac", second).score
            for second in (None, data_folder / "version2.flac")
        ]
        assert found == pytest.approx(scores, abs=0.02)


def test_a_pretrained_voiceprint_works_in_every_release(data_folder, takes_of):
    voiceprint = Voiceprint.from_bytes((data_folder / "version1.voiceprint").read_bytes())
    verifier = PassphraseVerifier.pretrained()
    assert verifier.verify(voiceprint, data_folder / "version1.flac")
    assert not verifier.verify(voiceprint, takes_of(1)[0])
    # The front end must make the same frames too, and not only have the same name.
    scorer = verifier.enroll("a", voiceprint).scorer_
    [fresh], stored = (
        verifier.front_end_.transform([data_folder / "version1.flac"]),
        scorer.models_["a"].takes,
    )
    np.testing.assert_allclose(fresh.frames, stored.voice.vectors, atol=0.005)


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(members["header.json"])
    change(header, members)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (members | {"header.json": json.dumps(header)}).items():
            archive.writestr(name, content)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize(
    "change",
    [
        lambda header, _: header.update(version=2),
        lambda header, _: header["speakers"][0]["take_frames"].append(9),
        lambda header, _: header["calibration"].update(known=[float("nan"), 1]),
        lambda header, _: header["settings"].update(false_accept_rate=2),
        lambda header, _: header["settings"].update(sample_rate=10**9),
        lambda _, members: members.pop("voice.npy"),
        lambda _, members: members.update({"mean.npy": npy(np.full(240, np.nan, "f4"))}),
        lambda _, members: members.update({"mean.npy": npy(np.full(240, None))}),
    ],
)
def test_a_damaged_file_of_format_1_is_refused(old_file, change):
    rewrite(old_file, change)
    with pytest.raises(ModelFileError, match=r"voices\.tdsv.*damaged"):
        PassphraseVerifier.load(old_file)


def test_the_size_limit_of_format_1(old_file, monkeypatch):
    monkeypatch.setattr(format1, "MAX_BYTES", old_file.stat().st_size // 2)
    with pytest.raises(ModelFileError, match="limit"):
        PassphraseVerifier.load(old_file)


def test_a_failed_upgrade_leaves_format_1_as_it_was(old_file, tdsv):
    before = old_file.read_bytes()
    assert tdsv("upgrade", old_file, "--pretrained")[0] == 2 and old_file.read_bytes() == before
