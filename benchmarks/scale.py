"""Measure how time and memory grow, on real features repeated to size.

python benchmarks/scale.py
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from common import corpus, duration, machine, print_table, race
from speed import speech, ubms

import sklearn_tdsv as tdsv


def ratio(first: object, second: object) -> str:
    (slow, fast), _ = race(first, second, seconds=4)
    return f"{slow / fast:.2f}x ({duration(slow)}, {duration(fast)})"


def traced(work: object) -> str:
    tracemalloc.start()
    start = time.perf_counter()
    work()
    seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{duration(seconds)}, {peak / 1e6:.0f} MB"


def first_call(script: str) -> str:
    """Time a process with no compiled kernels, less the same process with them."""
    with tempfile.TemporaryDirectory() as cache:
        command = partial(
            subprocess.run,
            [sys.executable, "-c", script],
            env=os.environ | {"NUMBA_CACHE_DIR": cache},
            check=True,
        )
        cold, warm = race(command, command, seconds=0, warm=False)[0]
    return duration(cold - warm)


def rows() -> Iterator[list[str]]:
    frames, ubm, rng = speech()[0], ubms()[0], np.random.default_rng(0)
    takes = [frames[start : start + 200] for start in rng.integers(len(frames) - 200, size=10_000)]

    def train(X: np.ndarray, **options: object) -> object:
        return lambda: tdsv.UBMTransformer(**options).fit(X)

    def enroll(n_models: int, **options: object) -> tdsv.SCHMMPassphraseScorer:
        return tdsv.SCHMMPassphraseScorer(ubm=ubm, **options).fit(
            takes[:n_models], np.arange(n_models)
        )

    yield ["Two threads over one: UBM fit", ratio(train(frames, n_jobs=1), train(frames, n_jobs=2))]
    one, two = (partial(enroll(200, n_jobs=n_jobs).transform, takes[:300]) for n_jobs in (1, 2))
    yield ["Two threads over one: batch scoring", ratio(one, two)]
    own, verifier = (
        tdsv.datasets.load_protocol(corpus("phrases/a")),
        tdsv.PassphraseVerifier.pretrained(),
    )
    embedded = verifier.front_end_.transform(own.client_audio[:150])
    one, two = (
        partial(
            tdsv.TemplateScorer(n_jobs=n_jobs)
            .fit([u for u in embedded if not u.free_speech][:100], range(100))
            .transform,
            embedded,
        )
        for n_jobs in (1, 2)
    )
    yield ["Two threads over one: batch scoring, default system", ratio(one, two)]

    passes = {"max_iter": 5, "tol": 0, "means_init": ubm.means_}
    yield [
        "Ten times the frames, five passes",
        ratio(train(np.tile(frames, (10, 1)), **passes), train(frames, **passes)),
    ]
    yield ["Ten times the models, enrolled", ratio(partial(enroll, 2000), partial(enroll, 200))]
    yield [
        "Ten times the models, scored",
        ratio(*(partial(enroll(n).transform, takes[:100]) for n in (2000, 200))),
    ]
    everyone = enroll(10_000)
    claims, tests = rng.integers(10_000, size=(2, 1_000_000))
    many, few = (
        partial(everyone.score_trials, takes, claims[:n], tests[:n]) for n in (1_000_000, 100_000)
    )
    yield ["Ten times the trials", ratio(many, few)]
    yield ["A million listed trials, 10,000 models and utterances", traced(many)]

    with tempfile.TemporaryDirectory() as folder:
        mapped = np.lib.format.open_memmap(
            Path(folder, "frames.npy"), "w+", np.float32, (10_000_000, 57)
        )
        mapped.reshape(50, *frames.shape)[:] = frames
        yield ["A UBM from 10 million memory-mapped frames", traced(train(mapped))]

    start = "import sklearn_tdsv as t; d = t.datasets.make_passphrases(2, 1); "
    verify = "t.PassphraseVerifier.pretrained().enroll('a', d.audio[:2]).verify('a', d.audio[2])"
    larcher = "u = t.CepstralFeatures().fit_transform(d.audio); "
    larcher += "t.SCHMMPassphraseScorer().fit(u, d.speakers).transform(u)"
    yield ["Compiling at the first `enroll` and `verify`", first_call(start + verify)]
    yield ["Compiling at the first use of Larcher's system", first_call(start + larcher)]


if __name__ == "__main__":
    print(machine())
    print_table(["Work", "Measured"], rows())
