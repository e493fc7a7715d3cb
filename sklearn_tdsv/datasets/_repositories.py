"""The public repositories that hold the corpora, and how their files get here."""

import hashlib
import re
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sklearn.datasets import get_data_home

from sklearn_tdsv._base.progress import logger
from sklearn_tdsv.datasets._tables import StrPath

_MOST_BYTES = 2 << 30  # Unpacked. The largest corpus has a third of this.


class Repository(NamedTuple):
    """A GitHub repository at one commit, and a pattern for the paths that are used.

    `sha256` is that of those files' bytes, joined in the order of their paths. It is not the
    archive's, which GitHub may compress anew.
    """

    name: str
    commit: str
    pattern: str
    sha256: str
    credit: str

    @property
    def address(self) -> str:
        """Its page."""
        return f"https://github.com/{self.name}"

    def select(self, paths: Iterable[str]) -> list[str]:
        """Return the paths that are used, in order."""
        return sorted(filter(re.compile(self.pattern).fullmatch, paths))

    def files(self, root: Path) -> list[str]:
        """List the files that are used of a copy."""
        return self.select(path.relative_to(root).as_posix() for path in root.rglob("*"))

    def check(self, root: Path, origin: StrPath) -> Path:
        """Refuse a copy whose files are not those of the commit."""
        digest = hashlib.sha256()
        for name in self.files(root):
            digest.update((root / name).read_bytes())
        if digest.hexdigest() != self.sha256:
            raise ValueError(
                f"{origin} does not have the checksum of {self.address} at commit {self.commit}. "
                "In a clone, check that commit out."
            )
        return root


_NAME = r"\w[\w -]*"  # Of a file or folder. It has no dot, so no path leads out of the cache.
REPOSITORIES = {
    "an4": Repository(
        "cmusphinx/an4",
        "b567d132f43304e70a2b2eca6077f22255311812",
        rf"wav/{_NAME}/{_NAME}/{_NAME}\.wav",
        "a8e835dd14159bb76244a07a830608e582896c5fc86cfe5f668f69478e6dcc77",
        "AN4, by Carnegie Mellon University, under the BSD-style licence in its LICENSE file",
    ),
    "arabic": Repository(
        "abdulkaderghandoura/arabic-speech-commands-dataset",
        "72f3438212ff6cf8fbe5ae8068361840646429bd",
        rf"dataset/{_NAME}/\d+_NO_0[1345]\.wav",
        "24fbba6659a32b0a835684cf55489b9709c68940213666170b0369b237d2968d",
        "Arabic Speech Commands, by Ghandoura, Hjabo and Al Dakkak (2021), CC BY 4.0",
    ),
    "bengali": Repository(
        "BachchuPaul/Bengali-Isolated-Spoken-Digit",
        "5c5a23d89e3648e9556486475cd840ab560a6957",
        r"[a-z]+/[\w ()]+\.wav",
        "6614ff6c9f55bde177a5516751eb00b479ec1b55b51671c24b4fdbacaa05a591",
        "Bengali digits, by Paul and Phadikar (2023). No licence is stated, so only measure on it",
    ),
    "commands": Repository(
        "thegtagamer/PICO-tinyML-benchmark",
        "c66f6b0d78fe9218f6de9d07189691cfae077bee",
        r"MLTK_keyworkSpotting/dataset/[a-z]+/\w+_nohash_\d+\.wav",
        "bd7e3eb16db0e7bebbff0eda1fc3ec7884cae4e3c31be82b00145f80ff4d3b1b",
        "The test set of Speech Commands v0.02, by Pete Warden (2018), CC BY 4.0",
    ),
    "common-voice": Repository(
        "omnilingo/rsample-100-cv-corpus-6.1-2020-12-11",
        "6785f863fec9770151abfe50a5e3e3787fd20ba2",
        rf"{_NAME}/clips/{_NAME}\.mp3",
        "ec5687b2e3b4a7b99012597585d7403835c3b94c395507386675a226a764c9a3",
        "A sample of Common Voice 6.1, by Mozilla and its contributors, CC0",
    ),
    "esc-10": Repository(
        "karolpiczak/ESC-10",
        "ba074f080951b4d289adf406f0e3e0102d66d832",
        rf"{_NAME}/{_NAME}\.ogg",
        "81179efd14756bf0f74c55cae7e54fc505246673b4976047a930e0ed3ae3d850",
        "ESC-10, by Karol Piczak (2015), CC BY 3.0",
    ),
    "fsdd": Repository(
        "Jakobovski/free-spoken-digit-dataset",
        "26eb9aaf76e81b692f806f9140c2d2777410d7a1",
        r"recordings/\d_[a-z]+_\d+\.wav",
        "ddb17656a0bca4c5ddace082be188ca630516dc2ef1110afe3c4e9cc71173de4",
        "The Free Spoken Digit Dataset, by Zohar Jackson and contributors, CC BY-SA 4.0",
    ),
    "hyke": Repository(
        "klchang/SpeakerRecognition",
        "a233e18d518c524f0a162d62c98d1b4a3281ccd0",
        r"audio_data/\w+/\w+/\w+\.wav",
        "7df94f8e76615c0d7ec647a0bbea637534943c1bef323fccf26e5fbd5c504d44",
        "Hyke telephone speech. No licence is stated, so only measure on it",
    ),
    "librispeech": Repository(
        "zhangrui0712/Voice-Age",
        "c13f844098b754edb9c60b8deb1aa586bc461d8a",
        rf"LibriSpeech/train-clean-5/\d+/\d+/{_NAME}\.(flac|trans\.txt)",
        "ca798b14bcd8658e4d8cf6175aca11ff83a0c7e2ecee33475cc225d7139fb40e",
        "LibriSpeech train-clean-5, by Panayotov, Chen, Povey and Khudanpur (2015), CC BY 4.0",
    ),
    "ravdess": Repository(
        "DetectingHumanEmotion/detecting-human-emotion-webapp",
        "d4311fbfe7a9075513c120f3cea1a46949ede28b",
        rf"training-data/emotion-audio-datasets/({_NAME}/)+03-01-0[123]-[\d-]+\.wav",
        "906f1b5cfeae0ad1cd7845602069efe839ae010956edae7111b4960508a23334",
        "RAVDESS, by Livingstone and Russo (2018), CC BY-NC-SA 4.0: not for commercial use",
    ),
    "speech-commands": Repository(
        "anshulgupta0803/isolated-speech-commands",
        "ca8c2c8140f9866f9bb5e02c4c54b9aceb7d24ec",
        r"recipe/audio/[a-z]+/\w+_nohash_\d+\.wav",
        "4863243bc3d245101440e53eae984cf4e3cb8ae27f8b6db035c7a3355131a180",
        "More speakers of Speech Commands, by Pete Warden, CC BY 4.0",
    ),
    "speechocean": Repository(
        "jimbozhang/speechocean762",
        "613968e3b0b789fc33936fb5eba1973176ba7d11",
        r"WAVE/\w+/\d+\.WAV|(train|test)/text",
        "3b5e6e8850d93cfab737694c37c3c78df221cb81ff10144ebe92311fd816ea6a",
        "speechocean762, whose README allows commercial use",
    ),
    "wuw": Repository(
        "wake-up-word/wuw-corpus-ii",
        "edd16fe0e8c861daef05e6778016764e20b3d628",
        r"calls/\d+/WUWII\d+_\d+\.ulaw",
        "9b704180a8e028660b0b81205a4ea4328dacfe63d556f402a48a1f0dd8f3ac54",
        "WUW Corpus II, by Veton Këpuska, CC BY-SA 4.0",
    ),
}


def _download(url: str, folder: Path) -> Path:
    import pooch

    downloader = pooch.HTTPDownloader(progressbar=True, timeout=60)
    try:
        downloader(url, str(folder / "archive.zip"), None)
    except OSError as error:
        raise OSError(f"Cannot fetch {url} ({error}); pass a local copy as `source`.") from error
    return folder / "archive.zip"


def _unpack(repository: Repository, path: Path, origin: StrPath, target: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            # GitHub puts everything in one folder.
            members = {own.filename.partition("/")[2]: own for own in archive.infolist()}
            names = repository.select(members)
            if sum(members[name].file_size for name in names) > _MOST_BYTES:
                raise ValueError(f"{origin} is far larger than {repository.name}.")
            for name in names:
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                (target / name).write_bytes(archive.read(members[name]))
    except zipfile.BadZipFile as error:
        raise ValueError(f"{origin} is not a whole ZIP archive ({error}).") from error


def local_copy(
    key: str, source: StrPath | None, data_home: StrPath | None, download_if_missing: bool
) -> Path:
    """Return a checked copy of a repository: a clone in place, or else an archive's, cached."""
    repository = REPOSITORIES[key]
    if source and Path(source).is_dir():
        inner = Path(source, Path(repository.name).name)
        return repository.check(inner if inner.is_dir() else Path(source), source)
    target = Path(get_data_home(data_home), f"tdsv-{key}-{repository.commit[:12]}")
    if not target.exists():
        origin = source or f"{repository.address}/archive/{repository.commit}.zip"
        is_url = str(origin).startswith(("http://", "https://"))
        if is_url and not download_if_missing:
            raise OSError(f"{key} is not in {target.parent}, and download_if_missing is False.")
        logger.info("Fetching %s", origin)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            archive = _download(str(origin), Path(scratch)) if is_url else Path(origin)
            _unpack(repository, archive, origin, staged := Path(scratch, "files"))
            repository.check(staged, origin)
            if not target.exists():  # Another process may have finished first.
                staged.rename(target)
    return target
