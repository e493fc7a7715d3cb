"""Print the tables of docs/prompts.md: prompted digits with the pretrained verifier.

    python benchmarks/prompts.py [--arabic FOLDER] [--hyke FOLDER] [--speechocean FOLDER]

Each folder is the one that `tdsv fetch` builds under that name. Hyke has no transcripts, so
Whisper writes them, which needs `transformers` and PyTorch.
"""

import argparse
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
import robustness
import soxr
from common import corpus, load_verifier, print_table
from robustness import RATE, samples_of

import sklearn_tdsv as tdsv
from sklearn_tdsv.datasets._channels import trimmed
from sklearn_tdsv.datasets._recipes import DIGITS as NAMES

DIGITS = list("0123456789")
rng = np.random.default_rng(0)

type Words = dict[
    str, dict[str, list[Path]]
]  # By speaker and digit: three takes, then the attempts.
type Strings = dict[
    str, list[tuple[np.ndarray, list[str]]]
]  # By speaker: recordings and their digits.


def draw() -> list[str]:
    """Draw as `make_prompt` does, but from a seed."""
    return [DIGITS[at] for at in np.cumsum([rng.integers(10), *rng.integers(1, 10, 4)]) % 10]


def joined(name: str, words: Words) -> list[str]:
    people = {
        who: VERIFIER.make_voiceprint(
            words={digit: takes[:3] for digit, takes in own.items()}, check_takes=False
        )
        for who, own in words.items()
    }

    def passes(claimed: str, who: str, prompt: list[str], said: list[str]) -> bool:
        parts = (
            np.pad(
                trimmed(samples_of(rng.choice(words[who][own][3:])), RATE), (0, rng.integers(800))
            )
            for own in said
        )
        return bool(
            VERIFIER.verify(
                people[claimed], (np.pad(np.concatenate(list(parts)), 800), RATE), prompt=prompt
            )
        )

    found = []
    for n in range(options.prompts):
        who, prompt, at = list(words)[n % len(words)], draw(), rng.integers(5)
        other = rng.choice([own for own in DIGITS if own != prompt[at]])
        attempts = [
            prompt,
            [*prompt[:at], other, *prompt[at + 1 :]],
            [*prompt[:at], other, *prompt[at:]],
            [*prompt[:at], *prompt[at + 1 :]],
            next(own for own in iter(draw, None) if own != prompt),
            DIGITS * rng.integers(1, 6),
        ]
        impostor = rng.choice([own for own in words if own != who])
        found.append(
            [
                *(passes(who, who, prompt, said) for said in attempts),
                passes(who, impostor, prompt, prompt),
            ]
        )
    return [name, *(f"{100 * own:.1f}" for own in np.mean(found, axis=0))]


def fsdd() -> Words:
    words: Words = defaultdict(lambda: defaultdict(list))
    for path in sorted(corpus("fsdd/recordings").glob("*.wav")):
        digit, who, _ = path.stem.split("_")
        words[who][digit].append(path)
    return words


def arabic(folder: Path) -> Words:
    return {
        f"{who:08}": {
            digit: [folder / f"dataset/{name}/{who:08}_NO_0{take}.wav" for take in (1, 3, 5, 4)]
            for digit, name in zip(DIGITS, NAMES, strict=True)
        }
        for who in range(1, 31)
    }


def hyke(folder: Path) -> Strings:
    """Transcribe the lines of 8, 13 and 19 digits; keep callers for whom Whisper finds as many."""
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    processor = WhisperProcessor.from_pretrained("openai/whisper-base")
    model, found = WhisperForConditionalGeneration.from_pretrained("openai/whisper-base"), {}
    for caller in sorted(folder.glob("audio_data/*/*/"))[::2]:
        audio = [samples_of(path) for path in sorted(caller.glob("*_[234].wav"))]
        inputs = processor(
            [soxr.resample(own, RATE, 16_000) for own in audio],
            sampling_rate=16_000,
            return_tensors="pt",
        )
        texts = processor.batch_decode(
            model.generate(inputs.input_features, language="en", max_new_tokens=45),
            skip_special_tokens=True,
        )
        if list(map(len, digits := [re.findall(r"\d", own) for own in texts])) == [8, 13, 19]:
            found[caller.name] = list(zip(audio, digits, strict=True))
    return found


def speechocean(folder: Path) -> Strings:
    found: Strings = defaultdict(list)
    for line in (
        line
        for path in sorted(folder.glob("*/text"))
        for line in path.read_text().lower().splitlines()
    ):
        name, *words = line.split()
        if set(words) <= set(NAMES):
            path = folder / f"WAVE/SPEAKER{name[1:5]}/{name}.WAV"
            found[name[1:5]].append((samples_of(path), [str(NAMES.index(own)) for own in words]))
    return found


def natural(name: str, strings: Strings, n_tested: int) -> list[str]:
    """Enroll digits cut at the pauses of a speaker's other strings, and prompt the one left out."""
    cutter = tdsv.CepstralFeatures(sample_rate=RATE).fit([(np.sin(np.arange(RATE)), RATE)])

    def digits_of(samples: np.ndarray, said: list[str]) -> Iterator[tuple[str, tuple]]:
        [points] = cutter.find_sync_points([(samples, RATE)], len(said) - 1)
        for digit, (start, end) in zip(
            said, pairwise([0, *points, len(samples) / RATE]), strict=True
        ):
            yield digit, (np.pad(samples[int(start * RATE) : int(end * RATE)], 400), RATE)

    found = defaultdict(list)
    for who, own in strings.items():
        for n, (samples, prompt) in enumerate(own[:n_tested]):
            words = defaultdict(list)
            for digit, take in (
                pair for other in own[:n] + own[n + 1 :] for pair in digits_of(*other)
            ):
                words[digit].append(take)
            with suppress(tdsv.EnrollmentError):
                if set(prompt) <= set(words) and len(prompt) > 2:
                    person = VERIFIER.make_voiceprint(
                        words={digit: takes[:3] for digit, takes in words.items()},
                        check_takes=False,
                    )
                    wrong = [
                        *prompt[:2],
                        rng.choice([one for one in words if one != prompt[2]]),
                        *prompt[3:],
                    ]
                    for kind, asked in (("owner", prompt), ("wrong", wrong)):
                        found[kind].append(
                            VERIFIER.verify(person, (samples, RATE), prompt=asked).accepted
                        )
                    found["impostor"] += [
                        VERIFIER.verify(person, (other[0][0], RATE), prompt=other[0][1]).accepted
                        for them, other in strings.items()
                        if them != who and set(other[0][1]) <= set(words)
                    ]
    return [name, *(f"{sum(own)} of {len(own)}" for own in found.values())]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for option in ("--arabic", "--hyke", "--speechocean"):
        parser.add_argument(option, type=Path)
    parser.add_argument("--model", default="default", help="a pretrained size, or a model file")
    parser.add_argument("--prompts", type=int, default=600, help="for each row of joined digits")
    options = parser.parse_args()
    VERIFIER = robustness.VERIFIER = load_verifier(options.model)
    rows = [joined("FSDD", fsdd())] + (
        [joined("Arabic", arabic(options.arabic))] if options.arabic else []
    )
    kinds = ["One wrong", "One more", "One fewer", "Another prompt", "All digits, recited"]
    print_table(["Digits", "Owners", *kinds, "Impostors"], rows)
    rows = [natural("Hyke", hyke(options.hyke), 1)] if options.hyke else []
    rows += (
        [natural("speechocean762", speechocean(options.speechocean), 9)]
        if options.speechocean
        else []
    )
    if rows:
        print_table(["Strings", "Owners", "One wrong digit", "Impostors"], rows)
