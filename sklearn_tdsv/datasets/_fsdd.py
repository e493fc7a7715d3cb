"""The Free Spoken Digit Dataset: real speech for a first try."""

import hashlib
import io
import re
import tempfile
import urllib.request
import zipfile
from pathlib import Path

import numpy as np
from sklearn.datasets import get_data_home
from sklearn.utils import Bunch

from sklearn_tdsv._base.progress import logger
from sklearn_tdsv._base.recording import Recording
from sklearn_tdsv.datasets._tables import StrPath

COMMIT = "26eb9aaf76e81b692f806f9140c2d2777410d7a1"
URL = f"https://github.com/Jakobovski/free-spoken-digit-dataset/archive/{COMMIT}.zip"
# Of the 3,000 recordings' bytes, joined in the byte order of their names.
SHA256 = "ddb17656a0bca4c5ddace082be188ca630516dc2ef1110afe3c4e9cc71173de4"
_NAME = re.compile(r"(\d)_([a-z]+)_(\d+)\.wav")
_MOST_BYTES = 200 << 20  # The archive and its recordings each take about a tenth of this.


def _unpack(archive_bytes: bytes, origin: StrPath, target: Path) -> None:
    try:
        with zipfile.ZipFile(io.BytesIO(archive_bytes)) as archive:
            members = {
                Path(member.filename).name: member
                for member in archive.infolist()
                if Path(member.filename).parent.name == "recordings"
                and _NAME.fullmatch(Path(member.filename).name)
            }
            if sum(member.file_size for member in members.values()) > _MOST_BYTES:
                raise ValueError(f"{origin} is far larger than FSDD.")
            recordings = {name: archive.read(members[name]) for name in sorted(members)}
    except zipfile.BadZipFile as error:
        raise ValueError(f"{origin} is not a whole ZIP archive of FSDD ({error}).") from error
    if hashlib.sha256(b"".join(recordings.values())).hexdigest() != SHA256:
        raise ValueError(f"{origin} does not have the checksum of FSDD at commit {COMMIT}.")
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        staged = Path(scratch, "recordings")
        staged.mkdir()
        for name, content in recordings.items():
            (staged / name).write_bytes(content)
        if not target.exists():  # Another process may have finished first.
            staged.rename(target)


def fetch_fsdd(
    source: StrPath | None = None,
    *,
    data_home: StrPath | None = None,
    download_if_missing: bool = True,
) -> Bunch:
    """Load the Free Spoken Digit Dataset: six speakers saying ten digits, at 8 kHz.

    It is by Zohar Jackson and contributors, under CC BY-SA 4.0:
    https://github.com/Jakobovski/free-spoken-digit-dataset

    Parameters
    ----------
    source : path or URL, default=None
        A folder with a copy or part of one, which is read in place. Or the project's ZIP archive,
        as a file or URL, which is checked and cached. By default a pinned commit on GitHub.
    data_home : path, default=None
        The cache; by default scikit-learn's.
    download_if_missing : bool, default=True
        If False, raise OSError in place of downloading.

    Returns
    -------
    sklearn.utils.Bunch
        As `load_recordings` returns it, with digits as phrases; by speaker, digit and take.
    """
    origin = source or URL
    if Path(origin).is_dir():
        folder = Path(origin, "recordings") if Path(origin, "recordings").is_dir() else Path(origin)
    else:
        folder = Path(get_data_home(data_home), f"fsdd-{COMMIT[:12]}")
        if not folder.exists():
            is_url = str(origin).startswith(("http://", "https://"))
            if is_url and not download_if_missing:
                raise OSError(f"FSDD is not in {folder.parent}, and download_if_missing is False.")
            logger.info("Fetching FSDD from %s", origin)
            try:
                with (
                    urllib.request.urlopen(str(origin), timeout=60)
                    if is_url
                    else Path(origin).open("rb") as stream
                ):
                    content = stream.read(_MOST_BYTES)
            except OSError as error:
                raise OSError(
                    f"Cannot fetch {origin} ({error}); pass a local copy as `source`."
                ) from error
            _unpack(content, origin, folder)
    found = sorted(
        (m[2], m[1], int(m[3]), path)
        for path in folder.iterdir()
        if (m := _NAME.fullmatch(path.name))
    )
    if not found:
        raise ValueError(f"{folder} holds no files named digit_speaker_take.wav.")
    speakers, digits, _, paths = zip(*found, strict=True)
    return Bunch(
        audio=[Recording(path) for path in paths],
        speakers=np.array(speakers),
        phrases=np.array(digits),
        sessions=np.full(len(paths), ""),
    )
