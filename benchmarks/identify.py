"""Time `identify` among many people, and compare its answers with those of a full search.

    python benchmarks/identify.py [--people N ...]

A person is a speaker of `tdsv fetch speech-commands` saying one of nine words, in one take. Further
people are the same takes at other speeds. So a ninth of them share each phrase, which is hard.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from itertools import count, cycle
from pathlib import Path
from unittest import mock

import numpy as np
import soxr
from common import corpus, machine, print_table
from threadpoolctl import threadpool_limits

import sklearn_tdsv as tdsv
from sklearn_tdsv._verifier import identifying

RATE = 8000
N_ATTEMPTS = 300
MOST_IN_FULL = 3000  # People among whom a full search is still run.


def timed(call: object, items: list) -> tuple[float, list]:
    """Return the mean seconds of a call, and the results."""
    start = time.perf_counter()
    results = [call(*own) for own in items]
    return (time.perf_counter() - start) / len(items), results


def row(n_people: int, takes: dict[str, list[np.ndarray]], path: Path) -> list[str]:
    rng, verifier = np.random.default_rng(0), tdsv.PassphraseVerifier.pretrained()
    verifier.save(path)
    n_enrolled = 0
    for number, (name, own) in zip(count(), cycle(takes.items())):
        if (is_copy := number >= len(takes)) and n_enrolled % 1000 == 0:
            verifier.save(path)
        speed = np.exp(rng.choice([-1, 1]) * rng.uniform(0.08, 0.3) * is_copy)
        with suppress(tdsv.EnrollmentError):
            take = soxr.resample(own[0], RATE * speed, RATE), RATE
            verifier.enroll(f"{name} {number}" if is_copy else name, [take], check_takes=False)
            n_enrolled += 1
        if n_enrolled == n_people:
            break
    verifier.save(path)
    verifier = tdsv.PassphraseVerifier.load(path)
    owners = [name for name in verifier.names_ if len(takes.get(name, ())) > 1]
    claims = [(name, (takes[name][1], RATE)) for name in rng.permutation(owners)[:N_ATTEMPTS]]
    attempts = [own[1:] for own in claims]
    first, _ = timed(verifier.identify, attempts[:1])
    timed(verifier.verify, claims)
    verifying, (seconds, found) = (
        timed(verifier.verify, claims)[0],
        timed(verifier.identify, attempts),
    )
    same = ["not run"] * 2
    if n_people <= MOST_IN_FULL:
        with mock.patch.object(identifying, "MOST_SEARCHED", n_people):
            in_full, expected = timed(verifier.identify, attempts)
        same = [f"{np.mean(np.array(found) == expected):.1%}", f"{in_full / verifying:,.0f}x"]
    named = f"{np.mean([own is not None for own in found]):.0%}"
    return [
        f"{n_people:,}",
        f"{first:.1f} s",
        f"{1000 * seconds:.0f} ms",
        f"{seconds / verifying:.0f}x",
        named,
        *same,
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--people", type=int, nargs="+", default=[3000, 100_000])
    options, takes = parser.parse_args(), defaultdict(list)
    for path in sorted(corpus("speech-commands").rglob("*_nohash_[01].wav")):
        takes[f"{path.name[:8]} {path.parent.name}"].append(tdsv.read_audio(path, RATE)[0])
    print(machine())
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        header = [
            "People",
            "The first call",
            "Later calls",
            "Over one `verify`",
            "Somebody named",
            "Same answer as a full search",
            "A full search, over one `verify`",
        ]
        print_table(header, (row(n, takes, Path(folder, f"{n}.tdsv")) for n in options.people))
