"""The protocol that an example runs on."""

import argparse
import atexit
import shutil
import tempfile
from pathlib import Path

from sklearn_tdsv import datasets


def folders(description: str, most: int) -> list[Path]:
    """Return the protocol folders on the command line, or else one of synthetic voices."""
    parser = argparse.ArgumentParser(description=description)
    for name in ("folder", "background")[:most]:
        parser.add_argument(name, nargs="?", type=Path, help="a protocol folder")
    if given := list(filter(None, vars(parser.parse_args()).values())):
        return given
    print("No folder given: using synthetic voices, whose figures say nothing of real ones.")
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    data = datasets.make_passphrases(n_speakers=18, n_phrases=2, n_sessions=4, n_free=2)
    datasets.make_protocol(folder, data.audio, data.speakers, data.phrases, background_share=1 / 3)
    return [folder]


def protocol_folder(description: str) -> Path:
    """Return the one folder of an example."""
    return folders(description, 1)[0]
