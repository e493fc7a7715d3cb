"""Protocols whose phrases are joined from single words, by seeded recipes.

They draw from `RandomState`, whose streams are the same in every version of NumPy.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

from sklearn_tdsv._audio.decoding import read_audio
from sklearn_tdsv._scores.trials import kind_of
from sklearn_tdsv.datasets._channels import Effect, mix, room, trimmed
from sklearn_tdsv.datasets._tables import write_table

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_ARABIC_SPEAKERS = [f"s{number:02}" for number in range(1, 31)]
_ARABIC_ROUNDS = (1, 3, 5, 4)  # Three sessions or takes, and then the attempts at a PIN.
_FSDD_SPEAKERS = ("george", "jackson", "lucas", "nicolas", "theo", "yweweler")
_BENGALI_DIGITS = ("sunno", "ek", "dui", "tin", "char", "panch", "choy", "sat", "aat", "noi")
_N_TAKES = 3

# The file in which a speaker says a word for the n-th time.
type Finder = Callable[[str, str, int], Path]


def _arabic(root: Path) -> Finder:
    return lambda who, word, n: root / f"dataset/{word}/{who[1:]:0>8}_NO_0{_ARABIC_ROUNDS[n]}.wav"


def _join(
    words: Sequence[np.ndarray], rate: int, rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Return the words with short pauses between, and the middle of each pause in seconds."""
    pauses = rng.randint(rate // 50, rate // 10, len(words))
    parts = [np.pad(word, (0, pause)) for word, pause in zip(words, pauses, strict=True)]
    joins = rate // 8 + np.cumsum(list(map(len, parts))) - pauses / 2
    return np.pad(np.concatenate(parts), rate // 8), joins[:-1] / rate


def _save(path: Path, samples: np.ndarray, rate: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, 0.7 * samples / np.abs(samples).max(), rate, "PCM_16")


def _write(path: Path, names: str, rows: Sequence[Sequence[str]]) -> None:
    path.parent.mkdir(exist_ok=True)
    write_table(path, dict(zip(names.split(), zip(*rows, strict=True), strict=True)))


def _session(rate: int, rng: np.random.RandomState) -> Effect:
    """Draw a microphone, a small room and a faint noise."""
    microphone = signal.firwin2(63, np.linspace(0, 1, 8), np.exp(rng.normal(0, 0.4, 8)))
    reverberate = room(rate, rng.uniform(0.15, 0.45), rng.uniform(4, 12), rng)
    colour, snr = [1, -rng.uniform(0, 0.97)], rng.uniform(18, 30)

    def apply(samples: np.ndarray) -> np.ndarray:
        heard = signal.fftconvolve(reverberate(samples), microphone, "same")
        return mix(heard, signal.lfilter([1], colour, rng.normal(size=len(heard))), rate, snr)

    return apply


def build_phrases(root: Path, folder: Path) -> None:
    """Write Larcher's protocol: two groups of 15 speakers, ten phrases and three sessions."""
    rng, rate, find, sessions = np.random.RandomState(0), 16_000, _arabic(root), range(3)
    words = rng.permutation(sorted(own.name for own in (root / "dataset").iterdir())).tolist()
    phrases = {f"p{n}": words[3 * n : 3 * n + 3] for n in range(10)}
    free = {"free0": words[30:35], "free1": words[35:40]}
    path, points = {}, {}
    for who, session in product(_ARABIC_SPEAKERS, sessions):
        channel = _session(rate, rng)
        for name, said in (phrases | free).items():
            takes = [trimmed(*read_audio(find(who, word, session), rate)) for word in said]
            samples, joins = _join(takes, rate, rng)
            path[key := (who, name, session)] = f"../audio/{who}/{name}_{session + 1}.flac"
            points[key] = " ".join(f"{own:.2f}" for own in joins) if name in phrases else ""
            _save(folder / path[key].removeprefix("../"), channel(samples), rate)

    for group, first in (("a", 0), ("b", 1)):
        clients, others = _ARABIC_SPEAKERS[first::2], _ARABIC_SPEAKERS[1 - first :: 2]
        background = [
            (path[who, name, session], who, name, str(session + 1))
            for who, name, session in product(others, phrases | free, sessions)
        ]
        enroll, trials = [], []
        for who, phrase, session in product(clients, phrases, sessions):
            model = f"{who}_{phrase}_{session + 1}"
            for key in ((who, name, session) for name in (phrase, *free)):
                enroll.append((model, who, phrase, path[key], "1" * (key[1] in free), points[key]))
            for real, when in product(clients, sessions):
                wrong = rng.choice([own for own in phrases if own != phrase])
                for name in (phrase, wrong) if (real, when) != (who, session) else ():
                    key, kind = (real, name, when), str(kind_of(real == who, name == phrase))
                    trials.append((model, path[key], real, points[key], kind))
        _write(folder / group / "background.csv", "path speaker phrase session", background)
        names = "model speaker phrase path free_speech sync_points"
        _write(folder / group / "enroll.csv", names, enroll)
        _write(folder / group / "trials.csv", "model path speaker sync_points kind", trials)


def _near_misses(pin: str, rng: np.random.RandomState) -> dict[str, str]:
    """Change one digit; and, if there are more, either swap two neighbours or drop one."""
    at, pair = rng.randint(len(pin)), rng.randint(max(len(pin) - 1, 1))
    other = rng.choice([own for own in "0123456789" if own != pin[at]])
    if len(pin) == 1:
        return {"changed": other}
    second = (
        {"swapped": pin[:pair] + pin[pair + 1] + pin[pair] + pin[pair + 2 :]}
        if rng.random_sample() < 0.5
        else {"dropped": pin[:at] + pin[at + 1 :]}
    )
    return {"changed": pin[:at] + other + pin[at + 1 :]} | second


def _build_pins(
    folder: Path, find: Finder, speakers: Sequence[str], lengths: Sequence[int], n_attempts: int
) -> None:
    rng, rate, attempts = np.random.RandomState(0), 8000, range(_N_TAKES, _N_TAKES + n_attempts)
    pins = ["".join(rng.choice(list("0123456789"), length, replace=False)) for length in lengths]

    @cache
    def say(who: str, digits: str, take: int) -> str:
        words = [trimmed(*read_audio(find(who, DIGITS[int(own)], take), rate)) for own in digits]
        _save(
            folder / (path := f"audio/{who}/{digits}_{take}.flac"), _join(words, rate, rng)[0], rate
        )
        return path

    enroll, trials = [], []
    for who, pin in product(speakers, dict.fromkeys(pins)):
        model = f"{who}_{pin}"
        enroll += [(model, who, pin, say(who, pin, take)) for take in range(_N_TAKES)]
        for take in attempts:
            for real in speakers:
                trials.append(
                    (model, say(real, pin, take), real, str(kind_of(real == who, True)), "")
                )
            for change, digits in _near_misses(pin, rng).items():
                trials.append((model, say(who, digits, take), who, "wrong_phrase", change))
    _write(folder / "enroll.csv", "model speaker phrase path", enroll)
    _write(folder / "trials.csv", "model path speaker kind change", trials)


def build_english_pins(root: Path, folder: Path) -> None:
    """Write six PINs of each FSDD speaker, with their own near misses."""

    def find(who: str, word: str, take: int) -> Path:
        return root / f"recordings/{DIGITS.index(word)}_{who}_{take}.wav"

    _build_pins(folder, find, _FSDD_SPEAKERS, (4, 4, 4, 6, 6, 6), n_attempts=2)


def build_arabic_pins(root: Path, folder: Path) -> None:
    """Write three PINs of each Arabic speaker, with their own near misses."""
    _build_pins(folder, _arabic(root), _ARABIC_SPEAKERS, (4, 4, 6), n_attempts=1)


def _bengali_takes(root: Path, n_takes: int) -> dict[str, list[list[Path]]]:
    """Choose takes of each digit by each speaker, spread over their files.

    A file's name holds the speaker's among other words, and some files are copies.
    """
    found: dict[str, list[dict[bytes, Path]]] = defaultdict(lambda: [{} for _ in DIGITS])
    for digit, name in enumerate(_BENGALI_DIGITS):
        for path in sorted((root / name).glob("*.wav"), key=lambda own: own.name):
            for word in set(re.findall("[a-z]+", path.stem.lower())) - {"khz", "m", "f"}:
                found[word][digit].setdefault(path.read_bytes(), path)
    return {
        who: [list(own.values())[:: len(own) // n_takes] for own in digits]
        for who, digits in sorted(found.items())
        if min(map(len, digits)) >= n_takes
    }


def build_bengali(root: Path, folder: Path) -> None:
    """Write single digits and PINs of each Bengali speaker, with their own near misses."""
    takes = _bengali_takes(root, _N_TAKES + 2)
    paths = dict(zip((f"s{n:02}" for n in range(len(takes))), takes.values(), strict=True))

    def find(who: str, word: str, take: int) -> Path:
        return paths[who][DIGITS.index(word)][take]

    for name, lengths in (("digits", (1,) * 6), ("pins", (4, 4, 6))):
        _build_pins(folder / name, find, list(paths), lengths, n_attempts=2)
