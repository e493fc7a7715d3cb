"""What the benchmarks share."""

import os
import platform
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path


def corpus(name: str) -> Path:
    """Return a protocol folder under TDSV_CORPORA."""
    if "TDSV_CORPORA" not in os.environ:
        sys.exit("Skipped: set TDSV_CORPORA to the folder of protocols (see docs/accuracy.md).")
    return Path(os.environ["TDSV_CORPORA"], name)


def load_verifier(model: str) -> object:
    """Load a model file, or the pretrained verifier of a size."""
    from sklearn_tdsv import PassphraseVerifier

    is_file = model.endswith(".tdsv")
    return PassphraseVerifier.load(model) if is_file else PassphraseVerifier.pretrained(size=model)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a Markdown table, a row as soon as it is ready."""
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)


def machine() -> str:
    """Describe the hardware and the libraries."""
    import numba
    import numpy
    import sklearn
    import threadpoolctl

    blas = {
        info.get("architecture")
        for info in threadpoolctl.threadpool_info()
        if info["user_api"] == "blas"
    }
    return (
        f"{platform.machine()}, {os.cpu_count()} cores, BLAS kernel {', '.join(map(str, blas))}; "
        "Python "
        f"{platform.python_version()}, NumPy {numpy.__version__}, Numba {numba.__version__}, "
        f"scikit-learn {sklearn.__version__}"
    )
