"""Print the tables of docs/streams.md: finding the phrase in a recording, and in a stream.

    python benchmarks/streams.py LIBRISPEECH [--only SECTION ...]

LIBRISPEECH is a folder that `tdsv fetch librispeech` fills, which nothing was trained on.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable, Iterator
from itertools import cycle, islice, pairwise
from pathlib import Path

import numpy as np
import robustness
import soxr
from accuracy import protocol
from common import load_verifier, print_table
from robustness import RATE, accepted, enrolled, samples_of, scores_of, sound
from threadpoolctl import threadpool_limits

import sklearn_tdsv as tdsv
from sklearn_tdsv.datasets._channels import envelope, level

rng = np.random.default_rng(0)


def talk(seconds: float, like: np.ndarray) -> np.ndarray:
    """Cut other people's talk, within 6 dB of some speech."""
    start = rng.integers(len(sound("talk")) - int(seconds * RATE))
    return (
        sound("talk")[start:][: int(seconds * RATE)]
        * np.sqrt(level(like, RATE))
        * 2 ** rng.uniform(-1, 1)
    )


def um(like: np.ndarray) -> np.ndarray:
    """Hum the speaker's own loudest vowel for 0.4 s."""
    middle = max(envelope(like, RATE).argmax(), 320)
    grain = np.resize(like[middle - 320 : middle + 320], 640) * np.hanning(640)
    out = sum(np.pad(grain, (start, 2560 - start)) for start in range(0, 2561, 320))
    return np.r_[0.5 * out, np.zeros(RATE // 7)]


def thump(like: np.ndarray) -> np.ndarray:
    seconds = np.arange(RATE // 4) / RATE
    blow = (
        np.sin(2 * np.pi * rng.uniform(80, 300) * seconds) + rng.normal(0, 0.3, len(seconds))
    ) * np.exp(-seconds / 0.05)
    return np.r_[
        blow * np.abs(like).max() * rng.uniform(1, 10), np.zeros(int(rng.uniform(0.1, 3) * RATE))
    ]


CASES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Clean": np.asarray,
    'After an "um"': lambda own: np.r_[um(own), own],
    "Said twice": lambda own: np.r_[own, np.zeros(RATE // 4), own],
    "1 s of talk on each side": lambda own: np.r_[talk(1, own), own, talk(1, own)],
    "3 s on each side": lambda own: np.r_[talk(3, own), own, talk(3, own)],
    "After a thump": lambda own: np.r_[thump(own), own],
}


def spotting() -> None:
    people = {folder: enrolled(folder) for folder in FOLDERS}

    def cell(folder: str, effect: Callable) -> str:
        kinds = "target", "impostor_known", "wrong_phrase"
        found = scores_of(folder, people[folder], effect, *kinds, most=1500)
        return "{:.0f} / {:.1f} / {:.1f}".format(*map(accepted, found))

    rows = ([name, *(cell(folder, effect) for folder in FOLDERS)] for name, effect in CASES.items())
    print_table(["Attempt", *(f"`{own}`" for own in FOLDERS)], rows)


def long_attempts() -> None:
    """Let an impostor fill one attempt with talk, or with many other people saying the phrase."""

    def row(folder: str) -> Iterator[str]:
        own, people = protocol(folder), enrolled(folder)
        rows = rng.permutation(np.flatnonzero(own.kinds == "impostor_known"))[:400]

        def others(at: int) -> np.ndarray:
            same = np.flatnonzero((own.claims == own.claims[at]) & (own.kinds == "impostor_known"))
            takes = [np.pad(samples_of(own.tests[n]), 800) for n in rng.permutation(same)[:30]]
            return np.concatenate([one / np.sqrt(level(one, RATE)) for one in takes])[: 59 * RATE]

        def in_talk(at: int) -> np.ndarray:
            samples = samples_of(own.tests[at])
            return np.r_[talk(27, samples), samples, talk(27, samples)]

        yield f"`{folder}`"
        for make in (lambda at: samples_of(own.tests[at]), in_talk, others):
            scores = [
                VERIFIER.verify(people[own.claims[at]], (make(at), RATE)).score for at in rows
            ]
            yield f"{accepted(np.array(scores)):.1f}"

    header = ["Protocol", "The phrase once", "Once, in 54 s of talk", "By up to 30 people"]
    print_table(header, (list(row(own)) for own in FOLDERS[:4]))


def running_speech(paths: list[Path]) -> Iterator[np.ndarray]:
    return (soxr.resample(*tdsv.read_audio(path), RATE) for path in paths)


def found_in_streams() -> None:
    def row(folder: str) -> list[str]:
        own, people, found, delays = protocol(folder), enrolled(folder), [], [0.0]
        for at in rng.permutation(np.flatnonzero(own.kinds == "target"))[:200]:
            person, samples = people[own.claims[at]], samples_of(own.tests[at])
            if by_hand := VERIFIER.verify(person, (samples, RATE)):
                stream, n_read = np.r_[talk(3, samples), samples, talk(3, samples)], [0]

                def chunks(
                    stream: np.ndarray = stream, n_read: list = n_read
                ) -> Iterator[np.ndarray]:
                    for n_read[0] in range(160, len(stream), 160):
                        yield stream[n_read[0] - 160 : n_read[0]]

                found.append(bool(next(VERIFIER.listen(chunks(), RATE, {"owner": person}), None)))
                delays += [n_read[0] / RATE - 3 - by_hand.end] * found[-1]
        return [
            f"`{folder}`",
            f"{100 * np.mean(found):.0f}",
            *(f"{own:.2f}" for own in np.quantile(delays, [0.5, 1])),
        ]

    header = ["Protocol", "Found, of what `verify` accepts", "Delay in s, median", "Longest"]
    print_table(header, map(row, FOLDERS))


def transcripts(reader: Path) -> dict[Path, list[str]]:
    """Return the words of each of a reader's recordings that hold ten or more."""
    return {
        path.with_name(f"{name}.flac"): words
        for path in sorted(reader.rglob("*.trans.txt"))
        for name, *words in map(str.split, path.read_text("utf-8").splitlines())
        if len(words) >= 10
    }


def false_alarms() -> None:
    """Listen for one person at a time, each in another quarter of an hour of speech."""
    paths = sorted(options.librispeech.rglob("*.flac"))

    def rows() -> Iterator[list[str]]:
        parts = cycle(np.array_split(paths, 22))
        for folder in ("sentences", "pins/english", "commands", "phone"):
            chosen = list(enrolled(folder).values())
            n_alarms = hours = 0.0
            for person in islice(cycle(rng.permutation(chosen)), options.people):
                speech = list(running_speech(next(parts)))
                n_alarms += len(list(VERIFIER.listen(speech, RATE, {"one": person})))
                hours += sum(map(len, speech)) / RATE / 3600
            yield [f"`{folder}`", "Other people's", f"{hours:.1f}", f"{n_alarms:.0f}"]
        n_alarms = hours = 0
        for reader in sorted({path.parents[1] for path in paths}):
            said = transcripts(reader)
            for first in list(said)[:: len(said) // options.phrases + 1]:
                # The take is 1.5 s of the first words of a recording. Where two of those words
                # come again the reader may be saying the phrase, so that recording is left out.
                pairs = set(pairwise(said[first][:10]))
                others = [own for own in said if pairs.isdisjoint(pairwise(said[own]))]
                take, *rest = running_speech([first, *others])
                person = VERIFIER.make_voiceprint(
                    [(take[RATE : 5 * RATE // 2], RATE)], check_takes=False
                )
                n_alarms += len(list(VERIFIER.listen(rest, RATE, {"one": person})))
                hours += sum(map(len, rest)) / RATE / 3600
        yield ["1.5 s of reading", "The owner's", f"{hours:.1f}", str(n_alarms)]

    print_table(["Phrase", "Running speech", "Hours", "False alarms"], rows())


def speed() -> None:
    speech = np.concatenate(list(running_speech(sorted(options.librispeech.rglob("*.flac"))[:10])))
    everybody = list(
        (enrolled("sentences") | enrolled("pins/english") | enrolled("pins/arabic")).values()
    )

    def row(n_people: int) -> list[str]:
        people, chunks = (
            dict(enumerate(islice(everybody, n_people))),
            np.array_split(speech, len(speech) // 160),
        )
        times, peaks = [], []
        for _ in range(3):
            start = time.perf_counter()
            list(VERIFIER.listen(chunks, RATE, people))
            times.append(time.perf_counter() - start)
        for n_times in (1, 3):
            tracemalloc.start()
            list(VERIFIER.listen((own for _ in range(n_times) for own in chunks), RATE, people))
            peaks.append(f"{tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")
            tracemalloc.stop()
        return [str(n_people), f"{len(speech) / RATE / min(times):.0f}x", *peaks]

    with threadpool_limits(1):
        print_table(["People", "Real time", "Memory, 2 minutes", "6 minutes"], map(row, (1, 100)))


if __name__ == "__main__":
    sections = {
        own.__name__: own
        for own in (spotting, long_attempts, found_in_streams, false_alarms, speed)
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("librispeech", type=Path)
    parser.add_argument("--only", nargs="*", choices=sections, default=list(sections))
    parser.add_argument("--people", type=int, default=40, help="for each row of false alarms")
    parser.add_argument("--phrases", type=int, default=6, help="of each reader's own")
    parser.add_argument("--model", default="default", help="a pretrained size, or a model file")
    parser.add_argument("--folders", nargs="+", default=robustness.FOLDERS, help="the protocols")
    options = parser.parse_args()
    FOLDERS = options.folders
    VERIFIER = robustness.VERIFIER = load_verifier(options.model)
    for section in options.only:
        rng = np.random.default_rng(0)
        sections[section]()
