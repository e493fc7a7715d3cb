import io
import json
import signal
import stat
import subprocess
import sys
import time
import zipfile
from importlib import resources
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from sklearn_tdsv import ModelFileError, PassphraseVerifier
from sklearn_tdsv._verifier import model_file

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture
def saved(verifier, tmp_path):
    verifier.save(tmp_path / "voices.tdsv")
    return tmp_path / "voices.tdsv"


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


def test_scores_are_identical_after_save_and_load(verifier, saved, voices):
    loaded, trials = PassphraseVerifier.load(saved), (voices.audio[:20], ["alice", "bob"] * 10)
    for free in (None, voices.audio[20:40]):
        np.testing.assert_array_equal(
            loaded.score_trials(*trials, free), verifier.score_trials(*trials, free)
        )
    assert (loaded.threshold_, loaded.names_) == (verifier.threshold_, verifier.names_)
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600


def test_a_version_1_file_still_opens_whole(tmp_path):
    """The files in `data` are synthetic voices, saved when the format was 1. Never remake them."""
    verifier = PassphraseVerifier.load(DATA / "version1.tdsv")
    expected = json.loads((DATA / "version1.json").read_text())
    assert verifier.names_ == list(expected["scores"])
    assert verifier.threshold_ == pytest.approx(expected["threshold"])
    attempt = DATA / "version1.flac"
    for name, (alone, fused) in expected["scores"].items():
        assert verifier.verify(name, attempt).score == pytest.approx(alone, abs=1e-3)
        assert verifier.verify(name, attempt, attempt).score == pytest.approx(fused, abs=1e-3)
    assert verifier.identify(attempt) == "alice"


def test_a_removed_speaker_leaves_nothing(saved, takes_of):
    before = saved.read_bytes()
    with PassphraseVerifier.editing(saved) as verifier:
        verifier.enroll("carol", takes_of(2)[:3], takes_of(2, None))
    assert b"carol" in saved.read_bytes()
    with PassphraseVerifier.editing(saved) as verifier:
        verifier.remove("carol")
    assert saved.read_bytes() == before


def test_the_pretrained_file_is_small_and_holds_nobody():
    with resources.as_file(resources.files("sklearn_tdsv._verifier") / "pretrained.tdsv") as path:
        assert path.stat().st_size < 2e6
        arrays = np.load(path)
        assert {name for name in arrays if name != "header.json" and arrays[name].size} == set(
            model_file.BACKGROUND_ARRAYS
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, _: header.update(version=2), "format version 2.*Upgrade"),
        (lambda header, _: header["speakers"][0]["take_frames"].append(9), "damaged"),
        (lambda header, _: header["calibration"].update(known=[float("nan"), 1]), "damaged"),
        (lambda header, _: header["settings"].update(false_accept_rate=2), "damaged"),
        (lambda header, _: header["settings"].update(sample_rate=10**9), "damaged"),
        (lambda _, members: members.pop("voice.npy"), "damaged"),
        (
            lambda _, members: members.update({"mean.npy": npy(np.full(240, np.nan, "f4"))}),
            "damaged",
        ),
        (lambda _, members: members.update({"mean.npy": npy(np.full(240, None))}), "damaged"),
    ],
)
def test_files_that_cannot_be_trusted_are_refused(saved, change, message):
    rewrite(saved, change)
    with pytest.raises(ModelFileError, match=f"voices.tdsv.*{message}"):
        PassphraseVerifier.load(saved)


@given(place=st.floats(0, 1, exclude_max=True), cut=st.booleans())
def test_damage_is_reported_or_harmless(tmp_path_factory, place, cut):
    path, content = (
        tmp_path_factory.getbasetemp() / "damaged.tdsv",
        bytearray((DATA / "version1.tdsv").read_bytes()),
    )
    at = int(place * len(content))
    content[at] ^= 0xFF
    path.write_bytes(content[:at] if cut else content)
    try:
        PassphraseVerifier.load(path).save(path)
    except ModelFileError:
        return
    PassphraseVerifier.load(DATA / "version1.tdsv").save(intact := path.with_name("intact.tdsv"))
    assert path.read_bytes() == intact.read_bytes()


def test_the_size_limit_holds_for_reading_and_writing(verifier, saved, monkeypatch):
    before = saved.read_bytes()
    monkeypatch.setattr(model_file, "MAX_BYTES", len(before) // 2)
    for act in (PassphraseVerifier.load, verifier.save):
        with pytest.raises(ModelFileError, match="limit"):
            act(saved)
    assert saved.read_bytes() == before


def test_a_process_killed_while_saving_leaves_the_old_file(saved):
    before, partial = saved.read_bytes(), saved.with_name("voices.tdsv.partial")
    script = (
        "import os, sys, time, sklearn_tdsv; os.fsync = lambda _: time.sleep(60); "
        "sklearn_tdsv.PassphraseVerifier.pretrained().save(sys.argv[1])"
    )
    with subprocess.Popen([sys.executable, "-c", script, saved]) as process:
        while not partial.exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGKILL)
    assert partial.exists() and saved.read_bytes() == before
    PassphraseVerifier.load(saved).save(saved)
    assert not partial.exists()


def test_twenty_enroll_commands_at_once_lose_nobody(verifier, takes_of, tmp_path):
    soundfile.write(tmp_path / "take.wav", *takes_of(0)[0].source)
    command = [sys.executable, "-m", "sklearn_tdsv", "enroll", tmp_path / "shared.tdsv"]
    names = [f"user{n:02}" for n in range(20)]
    processes = [subprocess.Popen([*command, name, tmp_path / "take.wav"]) for name in names]
    assert [process.wait() for process in processes] == [0] * 20
    assert PassphraseVerifier.load(tmp_path / "shared.tdsv").names_ == names
