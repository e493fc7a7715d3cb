import hashlib
import http.server
import threading
import zipfile
from functools import partial

import numpy as np
import pytest

from sklearn_tdsv import datasets
from sklearn_tdsv.datasets import _fsdd as fsdd


def test_synthetic_voices_are_seeded():
    first, again, other = (
        datasets.make_passphrases(1, 1, 1, random_state=seed).audio[0] for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first.source[0], again.source[0])
    assert first.sync_points == again.sync_points != other.sync_points


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serve an archive shaped like the real one on loopback, and expect its checksum."""
    recordings = {"0_theo_10.wav": b"ten", "0_theo_2.wav": b"two", "1_george_0.wav": b"one"}
    monkeypatch.setattr(fsdd, "SHA256", hashlib.sha256(b"tentwoone").hexdigest())
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, extra in (("good", {}), ("changed", {"1_george_0.wav": b"other"})):
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
            archive.writestr("fsdd-commit/README.md", "not a recording")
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


def test_a_missing_session_stays_empty(voices, tmp_path):
    sessions = [None if own == "0" else own for own in voices.sessions]
    datasets.make_protocol(tmp_path / "p", voices.audio, voices.speakers, voices.phrases, sessions)
    written = datasets.load_protocol(tmp_path / "p").background.sessions
    assert set(written) == {own or "" for own in sessions}
