"""Build the corpora that the documentation reports on, from their public sources."""

import lzma
import re
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from importlib import resources
from pathlib import Path

import numpy as np
from sklearn.datasets import get_data_home
from sklearn.utils import Bunch

from sklearn_tdsv._audio.decoding import read_audio, sample_rate_of
from sklearn_tdsv._audio.front_end import HIGHEST_DEFAULT_RATE
from sklearn_tdsv._base.progress import logger
from sklearn_tdsv._base.recording import Recording
from sklearn_tdsv.datasets._repositories import REPOSITORIES, local_copy
from sklearn_tdsv.datasets._tables import StrPath, read_table

_CALL_SECONDS = 6  # A caller's free sentences are cut here.
_FSDD_NAME = re.compile(r"(\d)_([a-z]+)_(\d+)\.wav")


def _from_lists(name: str, root: Path, folder: Path) -> None:
    """Unpack a corpus's lists, and convert the recordings that its ``files.csv`` names."""
    import soundfile

    with resources.as_file(resources.files(__package__) / "lists" / name) as lists:
        for packed in lists.rglob("*.xz"):
            target = folder / packed.relative_to(lists).with_suffix("")
            target.parent.mkdir(exist_ok=True)
            target.write_bytes(lzma.decompress(packed.read_bytes()))
    files = read_table(folder / "files.csv", ["path", "source"])
    for path, source in zip(files.paths("path"), files.columns["source"], strict=True):
        recording = Recording(root / source)
        if source.endswith(".ulaw"):
            recording = Recording(
                root / source, format="mulaw", sample_rate=8000, segment=(0, _CALL_SECONDS)
            )
        samples, rate = read_audio(recording, min(sample_rate_of(recording), HIGHEST_DEFAULT_RATE))
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, np.rint(samples * 2**15).clip(-(2**15), 2**15 - 1).astype("i2"), rate)


def _as_it_is(key: str, root: Path, folder: Path) -> None:
    for name in REPOSITORIES[key].files(root):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(root / name, folder / name)


def _from_recipe(name: str, root: Path, folder: Path) -> None:
    from sklearn_tdsv.datasets import _recipes  # scipy.signal is slow to import.

    getattr(_recipes, f"build_{name}")(root, folder)


_AS_THEY_ARE = "arabic common-voice esc-10 hyke librispeech speech-commands speechocean"
# Each corpus's repository, and what builds its folder from a copy of that.
CORPORA: dict[str, tuple[str, Callable[[Path, Path], None]]] = {
    "phone": ("wuw", partial(_from_lists, "phone")),
    "commands": ("commands", partial(_from_lists, "commands")),
    "sentences": ("ravdess", partial(_from_lists, "sentences")),
    "fsdd": ("fsdd", partial(_from_lists, "fsdd")),
    "an4": ("an4", partial(_from_lists, "an4")),
    "sounds": ("esc-10", partial(_from_lists, "sounds")),
    "phrases": ("arabic", partial(_from_recipe, "phrases")),
    "pins/english": ("fsdd", partial(_from_recipe, "english_pins")),
    "pins/arabic": ("arabic", partial(_from_recipe, "arabic_pins")),
    "bengali": ("bengali", partial(_from_recipe, "bengali")),
    **{key: (key, partial(_as_it_is, key)) for key in _AS_THEY_ARE.split()},
}


def credit_of(name: str) -> str:
    """Name a corpus's makers, its licence and where it comes from."""
    if name not in CORPORA:
        raise ValueError(f"There is no corpus {name!r}. There are: {', '.join(CORPORA)}.")
    repository = REPOSITORIES[CORPORA[name][0]]
    return f"{repository.credit}. From {repository.address} at {repository.commit[:7]}."


def fetch_corpus(
    name: str,
    folder: StrPath | None = None,
    *,
    source: StrPath | None = None,
    data_home: StrPath | None = None,
    download_if_missing: bool = True,
) -> Path:
    """Build one of the corpora that the documentation reports on, unless it is built already.

    Its source is taken at a pinned commit, and checked. Its licence is logged, and written to
    ``SOURCE.txt`` in its folder.

    Parameters
    ----------
    name : str
        A protocol: "phone", "commands", "sentences", "fsdd" (which holds ``one`` and ``three``),
        "phrases" (``a`` and ``b``), "pins/english", "pins/arabic" or "bengali" (``digits`` and
        ``pins``). Or more speech and sounds: "an4", "sounds", "arabic", "common-voice", "esc-10",
        "hyke", "librispeech", "speech-commands" or "speechocean".
    folder : path, default=None
        The folder of corpora; by default ``tdsv`` in `data_home`.
    source : path or URL, default=None
        A clone of the corpus's repository, a folder that holds that clone, or the repository's
        ZIP archive. By default the archive is downloaded from GitHub.
    data_home : path, default=None
        Where downloads are cached; by default where scikit-learn's are.
    download_if_missing : bool, default=True
        If False, raise OSError in place of downloading.

    Returns
    -------
    pathlib.Path
        ``folder/name``, for `load_protocol` or `load_trials`.
    """
    credit, (key, build) = credit_of(name), CORPORA[name]
    target = Path(folder or Path(get_data_home(data_home), "tdsv"), name)
    logger.info("%s: %s", name, credit)
    if not (target / "SOURCE.txt").exists():
        if target.exists() and any(target.iterdir()):
            raise ValueError(f"{target} holds other files; choose another folder, or delete it.")
        root = local_copy(key, source, data_home, download_if_missing)
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            (staged := Path(scratch, "corpus")).mkdir()
            build(root, staged)
            (staged / "SOURCE.txt").write_text(f"{credit}\n", "utf-8")
            if not (target / "SOURCE.txt").exists():  # Another process may have finished first.
                staged.replace(target)
    return target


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
    is_folder = source is not None and Path(source).is_dir()
    root = (
        Path(source or "")
        if is_folder
        else local_copy("fsdd", source, data_home, download_if_missing)
    )
    folder = root / "recordings" if (root / "recordings").is_dir() else root
    found = sorted(
        (m[2], m[1], int(m[3]), path)
        for path in folder.iterdir()
        if (m := _FSDD_NAME.fullmatch(path.name))
    )
    if not found:
        raise ValueError(f"{folder} holds no files named digit_speaker_take.wav.")
    speakers, digits, _, paths = zip(*found, strict=True)
    return Bunch(
        audio=[Recording(path) for path in paths],
        speakers=np.array(speakers),
        phrases=np.array(digits),
        sessions=np.full(len(paths), ""),
        sexes=np.full(len(paths), ""),
    )
