"""Saving and loading, damage, and the file as the operating system sees it."""

import os
import shutil
import sqlite3
import stat
from contextlib import closing
from importlib import resources

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_tdsv import ModelFileError, PassphraseVerifier


def run_sql(path, *statements):
    with closing(sqlite3.connect(path)) as connection, connection:
        return [connection.execute(own).fetchall() for own in statements][-1]


def test_scores_are_identical_after_save_and_load(verifier, saved, voices):
    loaded, trials = PassphraseVerifier.load(saved), (voices.audio[:20], ["alice", "bob"] * 10)
    for free in (None, voices.audio[20:40]):
        np.testing.assert_array_equal(
            loaded.score_trials(*trials, free), verifier.score_trials(*trials, free)
        )
    assert (loaded.threshold_, loaded.names_) == (verifier.threshold_, verifier.names_)
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600


def test_a_loaded_verifier_outlives_its_file_and_saves_elsewhere(saved, takes_of):
    loaded = PassphraseVerifier.load(saved)
    saved.unlink()
    assert loaded.verify("alice", takes_of(0)[3])
    loaded.save(other := saved.with_name("other.tdsv"))
    assert PassphraseVerifier.load(other).names_ == ["alice", "bob"]


def test_one_person_is_read_and_changed_without_the_others(saved, takes_of):
    run_sql(saved, "UPDATE people SET voiceprint = x'00' WHERE name = 'bob'")
    with PassphraseVerifier.editing(saved) as verifier:
        assert verifier.enroll("carol", takes_of(2)[:3]).verify("alice", takes_of(0)[3])
    with pytest.raises(ModelFileError, match=r"voices\.tdsv, the entry of 'bob'"):
        verifier.verify("bob", takes_of(1)[3])
    with PassphraseVerifier.editing(saved) as verifier:
        verifier.remove("bob")
    assert verifier.identify(takes_of(0)[3]) == "alice"


@pytest.mark.parametrize("how", ["removed", "replaced"])
def test_nothing_is_left_of_a_person(saved, takes_of, how):
    with PassphraseVerifier.editing(saved) as verifier:
        verifier.enroll("carol", takes_of(2)[:3], takes_of(2, None), keep_audio=True)
        verifier.enroll("dave", takes_of(3)[:3])
    blob = verifier.get_voiceprint("carol").to_bytes()
    pieces = [blob[at : at + 32] for at in range(8000, len(blob) - 32, 997)]

    def n_traces():
        content = b"".join(path.read_bytes() for path in saved.parent.iterdir())
        return sum(piece in content for piece in pieces if len(set(piece)) > 16)

    assert n_traces() > len(pieces) / 2
    with PassphraseVerifier.editing(saved) as verifier:
        if how == "removed":
            verifier.remove("carol")
        else:
            verifier.enroll("carol", takes_of(4)[:3], replace=True)
    assert n_traces() == 0 and (b"carol" in saved.read_bytes()) == (how == "replaced")


def test_the_pretrained_file_is_small_and_holds_nobody():
    packaged = resources.files("sklearn_tdsv._verifier") / "pretrained/default.tdsv"
    with resources.as_file(packaged) as path:
        assert path.stat().st_size < 2e6 and PassphraseVerifier.load(path).names_ == []


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 3", "format version 3.*Upgrade"),
        ("PRAGMA application_id = 1", "another program's"),
        ("CREATE TRIGGER t AFTER INSERT ON people BEGIN DELETE FROM people; END", "not ours"),
        ("UPDATE verifier SET value = substr(value, 2) WHERE key = 'header'", "damaged"),
        ("DELETE FROM people WHERE name = 'bob'", "people are missing"),
        (
            "UPDATE people SET (seal, voiceprint) = "
            "(SELECT seal, voiceprint FROM people WHERE name = 'bob') WHERE name = 'alice'",
            "'alice' is not theirs",
        ),
    ],
)
def test_files_that_cannot_be_trusted_are_refused(saved, takes_of, statement, message):
    run_sql(saved, statement)
    with pytest.raises(ModelFileError, match=f"voices.tdsv.*{message}"):
        PassphraseVerifier.load(saved).identify(takes_of(0)[3])


@pytest.mark.parametrize("name", ["version1.tdsv", "version2.tdsv"])
@given(place=st.floats(0, 1, exclude_max=True), cut=st.booleans())
def test_damage_is_reported_or_harmless(tmp_path_factory, data_folder, name, place, cut):
    def everything(path):
        verifier = PassphraseVerifier.load(path)
        return [verifier.verify(own, data_folder / "version1.flac") for own in verifier.names_]

    path = tmp_path_factory.getbasetemp() / "damaged.tdsv"
    content = bytearray((data_folder / name).read_bytes())
    at = int(place * len(content))
    content[at] ^= 0xFF
    path.write_bytes(content[:at] if cut else content)
    try:
        found = everything(path)
    except ModelFileError:
        return
    assert found == everything(data_folder / name)


@pytest.fixture(params=["version1.tdsv", "version2.tdsv"])
def either_format(request, data_folder, tmp_path):
    return shutil.copy(data_folder / request.param, tmp_path / "voices.tdsv")


def test_a_save_keeps_the_owner_and_the_mode(either_format, verifier):
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(either_format, *owner)
    either_format.chmod(0o640)
    for writer in (PassphraseVerifier.load(either_format).remove("bob"), verifier):
        writer.save(either_format)
        status = either_format.stat()
        assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (*owner, 0o640)


def test_a_read_only_file_is_read_and_not_written(either_format, verifier):
    either_format.chmod(0o444)
    before = either_format.read_bytes()
    for writer in (PassphraseVerifier.load(either_format).remove("bob"), verifier):
        with pytest.raises(PermissionError, match=r"voices\.tdsv"):
            writer.save(either_format)
    assert either_format.read_bytes() == before


def test_a_link_stays_a_link(saved):
    (link := saved.with_name("link.tdsv")).symlink_to(saved)
    with PassphraseVerifier.editing(link) as verifier:
        verifier.remove("bob")
    assert link.is_symlink() and PassphraseVerifier.load(saved).names_ == ["alice"]
