"""What the benchmarks share."""

import math
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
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


def race(
    *contenders: Callable[[], object], seconds: float = 3, warm: bool = True
) -> tuple[list[float], list]:
    """Run the contenders in turn; return each one's best time, and its result."""
    results = [contender() if warm else None for contender in contenders]
    best, deadline = [math.inf] * len(contenders), time.perf_counter() + seconds
    while best[0] == math.inf or time.perf_counter() < deadline:
        for n, contender in enumerate(contenders):
            turn_ends = time.perf_counter() + 0.05
            while (start := time.perf_counter()) < turn_ends:
                results[n] = contender()
                best[n] = min(best[n], time.perf_counter() - start)
    return best, results


def process(*arguments: object) -> Callable[[], str]:
    command = [sys.executable, *map(str, arguments)]
    return lambda: subprocess.run(command, check=True, capture_output=True, text=True).stdout


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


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
