"""Downloads from a server on loopback, and corpora built from clones."""

import hashlib
import http.server
import lzma
import shutil
import threading
import zipfile
from collections import Counter
from functools import partial
from importlib import resources
from itertools import product

import numpy as np
import pytest
import soundfile

from sklearn_tdsv import datasets
from sklearn_tdsv.datasets._recipes import _BENGALI_DIGITS, DIGITS
from sklearn_tdsv.datasets._repositories import REPOSITORIES


def expect(monkeypatch, key, content):
    expected = REPOSITORIES[key]._replace(sha256=hashlib.sha256(content).hexdigest())
    monkeypatch.setitem(REPOSITORIES, key, expected)


def expect_clone(monkeypatch, key, clone):
    files = REPOSITORIES[key].files(clone)
    expect(monkeypatch, key, b"".join((clone / own).read_bytes() for own in files))


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serve an archive shaped like the real one on loopback, and expect its checksum."""
    recordings = {"0_theo_10.wav": b"ten", "0_theo_2.wav": b"two", "1_george_0.wav": b"one"}
    expect(monkeypatch, "fsdd", b"tentwoone")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, extra in (("good", {}), ("changed", {"1_george_0.wav": b"other"})):
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
            archive.writestr("fsdd-commit/README.md", "not a recording")
            archive.writestr("fsdd-commit/recordings/../../0_out_0.wav", "leads out of the cache")
            for member, content in (recordings | extra).items():
                archive.writestr(f"fsdd-commit/recordings/{member}", content)
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


def test_fsdd_is_downloaded_checked_and_cached(server, tmp_path):
    fetch = partial(datasets.fetch_fsdd, data_home=tmp_path / "cache")
    with pytest.raises(OSError, match="download_if_missing"):
        fetch(f"{server}/good.zip", download_if_missing=False)
    with pytest.raises(OSError, match="pass a local copy"):
        fetch(f"{server}/gone.zip")
    with pytest.raises(ValueError, match="checksum"):
        fetch(f"{server}/changed.zip")
    assert not list((tmp_path / "cache").iterdir())
    data = fetch(f"{server}/good.zip")
    assert [own.source.read_bytes() for own in data.audio] == [b"one", b"two", b"ten"]
    assert (data.speakers.tolist(), data.phrases.tolist()) == (
        ["george", "theo", "theo"],
        ["1", "0", "0"],
    )
    assert len(fetch(f"{server}/gone.zip").audio) == 3
    assert len(datasets.fetch_fsdd(tmp_path / "good.zip", data_home=tmp_path / "other").audio) == 3


def test_the_command_builds_real_protocols_from_a_clone(corpora, tdsv, tmp_path, monkeypatch):
    clone = tmp_path / "clones/free-spoken-digit-dataset"
    shutil.copytree(corpora / "fsdd/recordings", clone / "recordings")
    fetch = partial(tdsv, "fetch", "fsdd", "pins/english", "--source", clone.parent, "--to")
    status, _, errors = fetch(tmp_path / "a")
    assert status == 2 and "checksum" in errors and not (tmp_path / "a/fsdd").exists()

    expect_clone(monkeypatch, "fsdd", clone)
    for folder in "ab":
        status, output, errors = fetch(tmp_path / folder)
        assert (
            status == 0 and "CC BY-SA 4.0" in errors and str(tmp_path / folder / "fsdd") in output
        )
    ours, theirs = (datasets.load_protocol(own / "fsdd/three") for own in (tmp_path / "a", corpora))
    assert ours.columns == theirs.columns
    np.testing.assert_array_equal(
        *(soundfile.read(own.tests[7].source)[0] for own in (ours, theirs))
    )
    for path in (tmp_path / "a/pins").rglob("*.*"):
        assert path.read_bytes() == (tmp_path / "b" / path.relative_to(tmp_path / "a")).read_bytes()
    pins = datasets.load_protocol(tmp_path / "a/pins/english")
    assert Counter(pins.kinds) == {"target": 72, "wrong_phrase": 144, "impostor_known": 360}
    is_same = [
        claim.split("_")[1] == test.name.rsplit("/")[-1].split("_")[0]
        for claim, test in zip(pins.claims, pins.tests, strict=True)
    ]
    np.testing.assert_array_equal(is_same, pins.kinds != "wrong_phrase")

    shutil.rmtree(clone)
    assert fetch(tmp_path / "a")[0] == 0  # It is built already.
    (tmp_path / "a/fsdd/SOURCE.txt").unlink()
    assert "holds other files" in fetch(tmp_path / "a")[2]
    assert "There are: phone" in tdsv("fetch", "rsr2015")[2]


def test_bengali_finds_its_speakers_in_untidy_names_and_skips_copies(tmp_path, monkeypatch):
    names = {"Aa_{}_18KHz ({})": range(5), "{}_bb_M_{}": range(7), "cc_{} {}": [0, 1, 2, 3, 3]}
    for digit, (name, takes) in product(_BENGALI_DIGITS, names.items()):
        (folder := tmp_path / "clone" / digit).mkdir(parents=True, exist_ok=True)
        for n, take in enumerate(takes):
            tone = np.sin(np.arange(400) * (1 + take + len(name)) / 20) / 2
            soundfile.write(folder / f"{name.format(digit, n)}.wav", tone, 16_000)
    expect_clone(monkeypatch, "bengali", tmp_path / "clone")
    built = datasets.fetch_corpus("bengali", tmp_path, source=tmp_path / "clone")
    digits, pins = (datasets.load_protocol(built / own) for own in ("digits", "pins"))
    assert set(digits.test_speakers) == {"s00", "s01"}
    assert Counter(pins.kinds) == {"target": 12, "impostor_known": 12, "wrong_phrase": 24}
    assert len(set(Counter(digits.kinds).values())) == 1


def test_phrases_has_larchers_counts(tmp_path, monkeypatch):
    words = [*DIGITS, *(f"word{n}" for n in range(30))]
    soundfile.write(take := tmp_path / "take.wav", np.sin(np.arange(200)) / 2, 16_000)
    for word, who, n in product(words, range(1, 31), (1, 3, 5)):
        (folder := tmp_path / "clone/dataset" / word).mkdir(parents=True, exist_ok=True)
        (folder / f"{who:08}_NO_0{n}.wav").hardlink_to(take)
    expect_clone(monkeypatch, "arabic", tmp_path / "clone")
    built = datasets.fetch_corpus("phrases", tmp_path, source=tmp_path / "clone")
    a, b = (datasets.load_protocol(built / own) for own in "ab")
    counts = {
        "target": 1800,
        "wrong_phrase": 1800,
        "impostor_known": 37_800,
        "impostor_unknown": 37_800,
    }
    assert Counter(a.kinds) + Counter(b.kinds) == counts and len(a.models | b.models) == 900
    assert set(a.background.speakers) == set(b.test_speakers)
    assert {len(own.sync_points) for own in a.tests} == {2}


@pytest.mark.parametrize("name", ["phone", "commands", "sentences", "fsdd", "an4"])
def test_the_lists_are_those_of_the_protocols_and_name_a_source_for_each_file(corpora, name):
    lists = resources.files("sklearn_tdsv.datasets") / "lists" / name
    for path in (corpora / name).rglob("*.csv"):
        packed = lists / f"{path.relative_to(corpora / name)}.xz"
        assert lzma.decompress(packed.read_bytes()) == path.read_bytes()
    rows = lzma.decompress((lists / "files.csv.xz").read_bytes()).decode().splitlines()[1:]
    audio = [own for own in (corpora / name).rglob("*") if own.suffix in (".wav", ".flac")]
    assert {corpora / name / own.split(",")[0] for own in rows} == set(audio)
