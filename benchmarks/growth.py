"""Time each feature through its interfaces, at a usual size and at ten times that.

    python benchmarks/growth.py [--only SECTION ...]

The speech is that of `tdsv fetch librispeech`, on which nothing was tuned. It repeats no phrase, so
a further take is the first at another speed, with noise.
"""

import argparse
import copy
import io
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import soundfile
import soxr
from common import corpus, duration, machine, print_table, process, race
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import sklearn_tdsv as tdsv

RATE = 16_000
# The work with "{}" for its size, the usual size, and what prepares a call for a size.
type Case = tuple[str, int, Callable[[int], Callable[[], object]]]


def without_pauses(samples: np.ndarray) -> np.ndarray:
    blocks = samples[: len(samples) // 4000 * 4000].reshape(-1, 4000)
    return blocks[blocks.std(axis=1) > samples.std() / 5].ravel()


@cache
def readers() -> list[np.ndarray]:
    """Return a few minutes of each reader."""
    folders = sorted(corpus("librispeech").glob("*/*/*/"))
    files = (sorted(own.rglob("*.flac"))[:12] for own in folders)
    return [
        without_pauses(np.concatenate([tdsv.read_audio(path)[0] for path in own])) for own in files
    ]


def phrase(number: int, take: int = 0, seconds: float = 1.5) -> tuple[np.ndarray, int]:
    position, reader = divmod(number, len(readers()))
    samples = readers()[reader][(1 + position) * RATE :][: int(seconds * RATE)]
    rng = np.random.default_rng([number, take])
    samples = soxr.resample(samples, RATE, RATE * rng.uniform(0.95, 1.05)) if take else samples
    return samples + rng.normal(0, samples.std() / 100, len(samples)).astype("f4"), RATE


def encoded(seconds: int, kind: str) -> bytes:
    soundfile.write(file := io.BytesIO(), *phrase(0, 0, seconds), format=kind)
    return file.getvalue()


@cache
def with_people(n_people: int, size: str = "default") -> tdsv.PassphraseVerifier:
    verifier = tdsv.PassphraseVerifier.pretrained(size=size)
    for number in range(n_people):
        verifier.enroll(str(number), [phrase(number, n) for n in (1, 2, 3)], check_takes=False)
    return verifier


def saved(n_people: int) -> Path:
    copy.copy(with_people(n_people)).save(path := folder / f"{n_people}.tdsv")
    return path


def trials(n_attempts: int) -> tuple[list, list[str]]:
    """Try the takes of 30 people on their own models, and on nine others."""
    attempts = [phrase(n % 30, 4 + n // 30) for n in range(n_attempts)]
    claims = [str((n + k) % 30) for k in range(10) for n in range(n_attempts)]
    return attempts * 10, claims


def verifier() -> Iterator[Case]:
    one = with_people(1)
    yield "`check_take` of {} s", 3, lambda n: partial(one.check_take, phrase(0, 0, n))
    yield (
        "`make_voiceprint` of {} takes",
        3,
        lambda n: partial(
            one.make_voiceprint, [phrase(0, take + 1) for take in range(n)], check_takes=False
        ),
    )
    yield "`verify` of a phrase in {} s", 3, lambda n: partial(one.verify, "0", phrase(0, 0, n))
    yield "The same from MP3", 3, lambda n: partial(one.verify, "0", encoded(n, "MP3"))
    large = with_people(1, "large")
    yield "The same, large", 3, lambda n: partial(large.verify, "0", phrase(0, 0, n))

    words = {str(n): [phrase(n * len(readers()), k, 0.5) for k in (1, 2, 3)] for n in range(10)}
    speaker = one.make_voiceprint(words=words, check_takes=False)

    def prompted(n_words: int) -> Callable:
        prompt = list(islice(cycle(words), n_words))
        said = np.concatenate([np.pad(words[own][0][0], 800) for own in prompt])
        return partial(one.verify, speaker, (said, RATE), prompt=prompt)

    def listening(seconds: int) -> Callable:
        chunks = np.split(readers()[1][: seconds * RATE], 50 * seconds)
        return lambda: list(one.listen(chunks, RATE))

    def calibrating(n_attempts: int) -> Callable:
        kinds = np.arange(10 * n_attempts) < n_attempts
        return partial(copy.copy(with_people(30)).calibrate, *trials(n_attempts), kinds)

    def fitting(n_recordings: int) -> Callable:
        said, speakers = np.divmod(np.arange(n_recordings), len(readers()))
        audio = list(map(phrase, range(n_recordings)))
        return lambda: tdsv.PassphraseVerifier().fit(audio, speakers, said)

    yield "`verify` of a prompt of {} words", 2, prompted
    yield "`listen` to {} s", 10, listening
    yield "`identify` among {} people", 30, lambda n: partial(with_people(n).identify, phrase(0))
    yield (
        "`score_trials` of {} attempts on ten people each",
        30,
        lambda n: partial(with_people(30).score_trials, *trials(n)),
    )
    yield "`calibrate` on as many", 30, calibrating
    yield "`save` of {} people", 30, lambda n: partial(saved, n)
    yield "`fit` on {} recordings", 100, fitting


def estimators() -> Iterator[Case]:
    def labelled(n_recordings: int) -> tuple[list, np.ndarray]:
        return list(map(phrase, range(n_recordings))), np.arange(n_recordings) % 10

    def running(network: object, seconds: int) -> Callable:
        return partial(network.transform, [phrase(0, 0, seconds)])

    def scoring(kind: type, n_rows: int) -> Callable:
        table = np.random.default_rng(0).normal(size=(n_rows + 2000, 192))
        scorer = kind().fit_background(table[-2000:], np.arange(2000) // 4)
        return partial(scorer.enroll(table[-300:], range(300)).transform, table[:n_rows])

    def interval(n_trials: int) -> Callable:
        rng = np.random.default_rng(0)
        speakers = rng.integers(20, size=(n_trials, 2))
        is_target = speakers[:, 0] == speakers[:, 1]
        return partial(
            tdsv.metrics.confidence_interval, is_target, rng.normal(2 * is_target), speakers
        )

    for kind in (tdsv.SpeakerEmbeddings, tdsv.WhisperFeatures):
        yield f"`{kind.__name__}` of {{}} s", 3, partial(running, kind().fit())
    for kind in (tdsv.CosineScorer, tdsv.PLDAScorer):
        yield f"`{kind.__name__}`: {{}} rows against 300 models", 1000, partial(scoring, kind)
    yield "`confidence_interval` of {} trials", 4000, interval

    front_end = FrozenEstimator(with_people(1).front_end_)
    cepstra = tdsv.CepstralFeatures(), tdsv.UBMTransformer(64)
    template = make_pipeline(front_end, tdsv.TemplateScorer())
    ivectors = make_pipeline(*cepstra, tdsv.IVectorTransformer(20), tdsv.PLDAScorer())
    grid = {"pldascorer__shrinkage": [0.1, 0.3]}
    search = GridSearchCV(ivectors, grid, cv=3, scoring=tdsv.neg_eer_scorer)
    yield (
        "A Pipeline to `TemplateScorer`: `predict` of {} recordings",
        30,
        lambda n: partial(template.fit(*labelled(10)).predict, labelled(n)[0]),
    )
    yield (
        "A Pipeline of i-vectors and PLDA: `fit` on {}",
        60,
        lambda n: partial(ivectors.fit, *labelled(n)),
    )
    yield "A search of two settings over it, on {}", 60, lambda n: partial(search.fit, *labelled(n))


def commands() -> Iterator[Case]:
    def command(name: str, n_people: int, seconds: int, *claim: str) -> Callable:
        (audio := folder / f"{seconds}.flac").write_bytes(encoded(seconds, "FLAC"))
        return process("-m", "sklearn_tdsv", name, saved(n_people), *claim, audio)

    yield "`tdsv verify` of {} s", 3, lambda n: command("verify", 1, n, "0")
    yield "`tdsv identify` among {} people", 30, lambda n: command("identify", n, 3)
    yield "`tdsv listen` to {} s", 10, lambda n: command("listen", 1, n)


def row(work: str, usual: int, prepare: Callable) -> list[str]:
    (small, large), _ = race(prepare(usual), prepare(10 * usual), seconds=1)
    return [work.format(f"{usual:,}"), duration(small), duration(large), f"{large / small:.1f}"]


if __name__ == "__main__":
    sections = {own.__name__: own for own in (verifier, estimators, commands)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="*", choices=sections, default=list(sections))
    cases = (case for name in parser.parse_args().only for case in sections[name]())
    print(machine())
    with threadpool_limits(1), tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print_table(["Work", "Time", "Ten times the size", "Ratio"], (row(*own) for own in cases))
