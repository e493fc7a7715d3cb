"""Print the tables of docs/robustness.md: the pretrained verifier outside a quiet room.

    python benchmarks/robustness.py [--only SECTION ...] [--model SIZE_OR_FILE]

No noise, room or music used here was trained on. The music is Debian's asterisk-moh-opsound-wav, or
what TDSV_MUSIC names.
"""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import cycle, islice, permutations, product
from pathlib import Path
from unittest import mock

import numpy as np
import soxr
from accuracy import protocol
from baseline import read_rows
from common import corpus, load_verifier, print_table
from scipy import signal

import sklearn_tdsv as tdsv
from sklearn_tdsv._verifier import voiceprint
from sklearn_tdsv.datasets._channels import Effect, level, mix, room

sys.path.append(str(Path(__file__).parents[1] / "scripts"))
from degradation import MUSIC, N_TRAINING_TRACKS

RATE = 8000
FOLDERS = ("phone", "commands", "fsdd/three", "sentences", "pins/english", "pins/arabic")
CONDITIONS = ("clean", "babble", "car", "room")
BANDS = {"telephone": (300, 3400), "intercom": (500, 2800), "muffled": (20, 2000)}  # In Hz.
CHANNELS = (*BANDS, "uneven", "room")
SHARED_SOUNDS = list(product(("music", "ticking", "talk", "prompt"), (10, 15)))  # With dB below.
VERIFIER = tdsv.PassphraseVerifier.pretrained()
rng = np.random.default_rng(0)


@cache
def samples_of(audio: object) -> np.ndarray:
    return soxr.resample(*tdsv.read_audio(audio), RATE)


def end_to_end(paths: list[Path]) -> np.ndarray:
    return np.concatenate([own / np.sqrt(level(own, RATE)) for own in map(samples_of, paths)])


@cache
def sound(name: str) -> np.ndarray:
    match name:
        case "talk":
            return end_to_end(sorted(corpus("an4").rglob("*.flac")))
        case "babble":
            return np.sum([np.roll(sound("talk"), 100 * RATE * n) for n in range(6)], axis=0)
        case "car":  # A rumble that falls by 6 dB an octave.
            rumble = signal.lfilter([1], [1, -0.97], rng.normal(size=600 * RATE))
            return signal.sosfilt(signal.butter(2, 60, "high", fs=RATE, output="sos"), rumble)
        case "ticking":
            return end_to_end(sorted(corpus("sounds/noises").glob("clock*")))
    return end_to_end(sorted(MUSIC.glob("*.wav"))[N_TRAINING_TRACKS:])


def stretch(name: str, seconds: float = 8) -> np.ndarray:
    return sound(name)[rng.integers(len(sound(name)) - 8 * RATE) :][: int(seconds * RATE)]


def condition(name: str) -> Effect:
    if name in ("babble", "car"):
        return lambda samples: mix(samples, stretch(name), RATE, 10)
    return room(RATE, 0.5, 0, rng) if name == "room" else np.asarray


def enrolled(folder: str, effect: Effect = np.asarray) -> dict[str, tdsv.Voiceprint]:
    """Enroll every model as it is, so that no refusal hides a failure, but that of no speech."""
    people = {}
    for name, speech in protocol(folder).models.items():
        takes = [(effect(samples_of(own)), RATE) for own in speech if not own.free_speech]
        with suppress(tdsv.EnrollmentError):
            people[name] = VERIFIER.make_voiceprint(takes, check_takes=False)
    return people


def scores_of(
    folder: str, people: dict, effect: Effect, *kinds: str, most: int = 10**6
) -> list[np.ndarray]:
    own = protocol(folder)
    is_enrolled = np.isin(own.claims, list(people))
    each = (np.flatnonzero((own.kinds == kind) & is_enrolled) for kind in kinds)
    rows = np.concatenate([found[:: len(found) // most + 1] for found in each])
    audio = {test: (effect(samples_of(test)), RATE) for test in dict.fromkeys(own.tests)}
    scores = VERIFIER.score_trials(
        [audio[own.tests[at]] for at in rows], list(map(people.get, own.claims[rows]))
    )
    return [scores[own.kinds[rows] == kind] for kind in kinds]


def accepted(scores: np.ndarray) -> float:
    return 100 * np.mean(scores >= VERIFIER.threshold_)


def eer(right: np.ndarray, wrong: np.ndarray) -> float:
    return 100 * tdsv.metrics.eer(
        np.arange(len(right) + len(wrong)) < len(right), np.r_[right, wrong]
    )


def in_conditions(folder: str) -> np.ndarray:
    """Return, for each condition, the impostors accepted, owners rejected, and least rejections."""
    people, found = enrolled(folder), []
    for name in CONDITIONS:
        targets, impostors = scores_of(folder, people, condition(name), "target", "impostor_known")
        least = 100 * np.mean(targets <= np.quantile(impostors, 0.99))
        found.append((accepted(impostors), 100 - accepted(targets), least))
    return np.array(found)


def print_conditions(found: dict[str, np.ndarray]) -> None:
    rows = (
        [f"`{name}`", *("{:.1f} / {:.0f} / {:.0f}".format(*cell) for cell in own)]
        for name, own in found.items()
    )
    print_table(["Protocol", *map(str.capitalize, CONDITIONS)], rows)
    excess = defaultdict(list)
    for folder, own in found.items():
        excess[folder.split("/")[0]].append(np.mean(own[:, 1] - own[:, 2]))
    print(f"\nMean excess of rejections: {np.mean(list(map(np.mean, excess.values()))):.1f} points")


def noise() -> None:
    print_conditions({folder: in_conditions(folder) for folder in FOLDERS})


def channel(name: str) -> Effect:
    """Make a fixed filter, or a measured room."""
    if name == "room":
        response = samples_of(min(corpus("sounds/rooms").iterdir()))
        return lambda samples: signal.fftconvolve(samples, response)[: len(samples) + RATE // 5]
    if name == "uneven":
        gains = 10 ** (np.array([0, -6, 6, -6, 6, -6, 0]) / 20)
        response = signal.firwin2(127, np.linspace(0, 1, len(gains)), gains)
        return lambda samples: signal.fftconvolve(samples, response, "same")
    return partial(signal.sosfilt, signal.butter(6, BANDS[name], "band", fs=RATE, output="sos"))


def in_channels(folder: str) -> list[str]:
    """Return a row of the impostors accepted / owners rejected, with one channel for them all."""

    def cell(effect: Effect) -> str:
        found = scores_of(folder, enrolled(folder, effect), effect, "impostor_known", "target")
        return f"{accepted(found[0]):.1f} / {100 - accepted(found[1]):.0f}"

    return [f"`{folder}`", *(cell(channel(name)) for name in CHANNELS)]


def print_channels(folders: Iterable[str]) -> None:
    print_table(["Protocol", *map(str.capitalize, CHANNELS)], map(in_channels, folders))


def channels() -> None:
    print_channels(FOLDERS)


def shared_sound(name: str, snr: float) -> Callable[[str], list[float]]:
    """Draw a sound; the result measures impostors, owners and the sound alone on a protocol."""
    lead = stretch("talk" if name == "prompt" else name, 2 if name == "prompt" else 8)

    def effect(samples: np.ndarray) -> np.ndarray:
        if name != "prompt":
            return mix(np.pad(samples, 2400), lead, RATE, snr)
        return np.r_[
            lead * np.sqrt(level(samples, RATE) / level(lead, RATE) / 10 ** (snr / 10)), samples
        ]

    def measure(folder: str) -> list[float]:
        people = list((named := enrolled(folder, effect)).values())
        alone = VERIFIER.score_trials([(lead[: 2 * RATE], RATE)] * len(people), people)
        found = scores_of(folder, named, effect, "impostor_known", "target")
        return list(map(accepted, [*found, alone]))

    return measure


def shared_sounds() -> None:
    def row(name: str, snr: float) -> list[str]:
        found = list(map(shared_sound(name, snr), FOLDERS))
        most, mean = np.max(found, axis=0), np.mean(found, axis=0)
        return [
            name.capitalize(),
            str(snr),
            f"{most[0]:.1f}",
            f"{most[2]:.1f}",
            f"{100 - mean[1]:.0f}",
        ]

    header = [
        "Sound",
        "dB below",
        "Impostors accepted, worst",
        "The sound alone, worst",
        "Owners rejected, mean",
    ]
    print_table(
        header,
        (row(name, snr) for name, snr in SHARED_SOUNDS),
    )


def sound_alone() -> None:
    """Try many stretches, as one that is loud where the phrase is faint is rare."""

    def row(name: str) -> Iterator[str]:
        found: list[tuple[bool, bool]] = []
        for folder in FOLDERS:
            for speech in islice(cycle(protocol(folder).models.values()), 250):
                under = stretch(name)
                takes = [
                    (mix(np.pad(samples_of(own), 2400), under, RATE, 10), RATE)
                    for own in speech
                    if not own.free_speech
                ]
                with suppress(tdsv.EnrollmentError):
                    person = VERIFIER.make_voiceprint(takes, check_takes=False)
                    is_accepted = VERIFIER.verify(person, (under[: 2 * RATE], RATE)).accepted
                    found.append((is_accepted, is_accepted and not refusal(takes)))
        yield from (name.capitalize(), str(len(found)), *map(str, np.sum(found, axis=0)))

    header = [
        "Sound, 10 dB below",
        "Enrollments",
        "Accepted alone, unchecked",
        "With the checks of `enroll`",
    ]
    print_table(header, (list(row(name)) for name in ("music", "ticking", "talk")))


def second_utterances() -> None:
    """Give the takes, the free speech and both utterances of `phone` one sound or channel."""
    own = protocol("phone")
    rows = np.flatnonzero(np.isin(own.kinds, ["target", "impostor_known"]))

    def row(name: str) -> list[str]:
        under = np.zeros(1) if name in ("none", *BANDS) else stretch(name)
        effect = channel(name) if name in BANDS else np.asarray

        @cache
        def heard(audio: tdsv.Recording) -> tdsv.Recording:
            samples = effect(mix(np.pad(samples_of(audio), 2400), under, RATE, 10))
            return tdsv.Recording((samples, RATE), free_speech=audio.free_speech)

        people = {
            model: VERIFIER.make_voiceprint(list(map(heard, speech)), check_takes=False)
            for model, speech in own.models.items()
        }
        first, second = ([heard(tests[at]) for at in rows] for tests in (own.tests, own.free_tests))
        scores = VERIFIER.score_trials(first, list(map(people.get, own.claims[rows])), second)
        is_target = own.kinds[rows] == "target"
        return [
            name.capitalize(),
            f"{accepted(scores[~is_target]):.1f}",
            f"{100 - accepted(scores[is_target]):.0f}",
        ]

    print_table(
        ["Sound or channel", "Impostors accepted", "Owners rejected"],
        map(row, ("none", "music", "ticking", "talk", "telephone", "intercom")),
    )


def near_misses() -> None:
    def row(name: str, claims: list, attempts: list, is_right: np.ndarray) -> list[str]:
        decisions = list(map(VERIFIER.verify, claims, attempts, strict=True))
        scores, words = np.array([(own.score, own.evidence["phrase"]) for own in decisions]).T
        figures = (
            accepted(scores[~is_right]),
            100 - accepted(scores[is_right]),
            eer(words[is_right], words[~is_right]),
        )
        return [name, *(f"{own:.1f}" for own in figures)]

    def rows() -> Iterator[list[str]]:
        for folder in ("pins/english", "pins/arabic", "sentences"):
            own, people = protocol(folder), enrolled(folder)
            at = np.flatnonzero(np.isin(own.kinds, ["target", "wrong_phrase"]))
            yield row(
                f"`{folder}`",
                list(map(people.get, own.claims[at])),
                [own.tests[n] for n in at],
                own.kinds[at] == "target",
            )
        trials = []
        for speaker in sorted(corpus("phrases/audio").iterdir()):
            takes = {own.source.name: own for own in map(tdsv.Recording, speaker.glob("p0_*"))}
            person = VERIFIER.make_voiceprint(
                [takes["p0_1.flac"], takes["p0_2.flac"]], check_takes=False
            )
            words = np.split(
                samples_of(takes["p0_3.flac"]),
                (RATE * np.array(joins()[speaker / "p0_3.flac"])).astype(int),
            )
            trials += [
                (person, (np.concatenate([words[n] for n in order]), RATE), order == (0, 1, 2))
                for order in permutations(range(3))
            ]
        claims, attempts, is_right = zip(*trials, strict=True)
        yield row("`phrases`, words in another order", claims, attempts, np.array(is_right))

    print_table(
        ["Protocol", "Wrong accepted", "Right rejected", "EER of the phrase evidence"], rows()
    )


@cache
def joins() -> dict[Path, list[float]]:
    return {
        (corpus(folder) / row["path"]).resolve(): list(map(float, row["sync_points"].split()))
        for folder in ("phrases/a", "phrases/b")
        for row in read_rows(corpus(folder) / "trials.csv")
    }


def refusal(takes: list, free_speech: tuple = (), **options: object) -> str:
    try:
        VERIFIER.make_voiceprint(takes, free_speech, **options)
    except tdsv.EnrollmentError as error:
        return error.code
    return ""


def blows(pitch: float, seconds: float, gap: float) -> np.ndarray:
    times, out = np.arange(RATE // 5) / RATE, rng.normal(0, 1e-3, 3 * RATE)
    for start in (RATE * np.cumsum(rng.uniform(0.7, 1.3, int(1.8 / gap)) * gap)).astype(int):
        blow = np.sin(2 * np.pi * pitch * times) + rng.normal(0, 0.5, len(times))
        out[start : start + len(times)] += blow * np.exp(-times / seconds)
    return out


def enrollments() -> None:
    def row(name: str, codes: list[str]) -> list[str]:
        why = ", ".join(
            f"{code} {count}" for code, count in Counter(filter(None, codes)).most_common()
        )
        return [name, str(len(codes)), f"{100 * np.mean(list(map(bool, codes))):.1f}", why]

    def changed(folder: str, effect: Effect) -> list[str]:
        models = protocol(folder).models.values()
        return [refusal([(effect(samples_of(own)), RATE) for own in speech]) for speech in models]

    def rows() -> Iterator[list[str]]:
        for folder in (*FOLDERS, "phrases/a"):
            yield row(
                f"Good takes of `{folder}`", list(map(refusal, protocol(folder).models.values()))
            )
        sounds: dict[str, Callable[[], np.ndarray]] = {
            "Music": lambda: stretch("music", rng.uniform(1, 4)),
            "Knocks": lambda: blows(rng.uniform(100, 900), 0.03, 0.4),
            "Typing": lambda: blows(rng.uniform(1500, 3500), 0.012, 0.13),
        }
        yield row(
            "`sounds/noises`", [refusal([own]) for own in sorted(corpus("sounds/noises").iterdir())]
        )
        for name, make in sounds.items():
            yield row(name, [refusal([(make(), RATE)]) for _ in range(100)])
        yield row(
            "`sentences`, 18 dB too loud",
            changed("sentences", lambda own: np.clip(8 * own / np.abs(own).max(), -1, 1)),
        )
        yield row(
            "`sentences`, in 0 dB babble",
            changed("sentences", lambda own: mix(own, stretch("babble"), RATE, 0)),
        )
        yield row(
            "`sentences`, two takes and one of the other sentence",
            [refusal(takes) for takes, _ in mixed_sets()],
        )

        own = protocol("fsdd/three")
        odd = np.flatnonzero(own.kinds == "wrong_phrase")[::20]
        yield row(
            "`fsdd`, two takes and one of another digit",
            [refusal([*own.models[own.claims[at]][:2], own.tests[at]]) for at in odd],
        )

    print_table(["Enrollments", "Number", "Refused", "Why"], rows())
    passed = [
        VERIFIER.verify(VERIFIER.make_voiceprint(takes, check_takes=False), attempt).accepted
        for takes, attempts in mixed_sets()
        for attempt in attempts
    ]
    print(f"\nUnchecked, mixed sets of `sentences` pass {np.mean(passed):.1%} of the other one")


def mixed_sets() -> Iterator[tuple[list, list]]:
    """Yield two takes of a sentence with one of the other, and attempts at that other."""
    own = protocol("sentences")
    for name, other in permutations(own.models, 2):
        if own.model_speakers[name] == own.model_speakers[other]:
            at = np.flatnonzero((own.claims == other) & (own.kinds == "target"))
            for odd in own.models[other]:
                yield [*own.models[name][:2], odd], [own.tests[n] for n in at]


def added_takes() -> None:
    """Add a caller's takes from other calls, and test on the calls that are left."""
    own, calls = protocol("phone"), defaultdict(list)
    rows = [row for row in read_rows(corpus("phone/enroll.csv")) if row["free_speech"] != "1"]
    for row in rows:
        calls[row["speaker"], row["phrase"]].append(row["model"])
    take_of = {row["model"]: corpus("phone") / row["path"] for row in rows}

    def row(n_added: int, confirmed: bool) -> list[str]:
        people, targets, n_refused = enrolled("phone"), [], 0
        followed = {}
        for models in (models for models in calls.values() if len(models) >= 4):
            for model, tested in permutations(models, 2):
                person = people[model]
                for added in [other for other in models if other not in (model, tested)][:n_added]:
                    try:
                        person = VERIFIER.add_takes(person, [take_of[added]], confirmed=confirmed)
                    except tdsv.EnrollmentError:
                        n_refused += 1
                followed[model] = person
                targets.append(VERIFIER.verify(person, take_of[tested]).score)
        at = np.flatnonzero((own.kinds == "impostor_known") & np.isin(own.claims, list(followed)))
        impostors = VERIFIER.score_trials(
            [own.tests[n] for n in at], list(map(followed.get, own.claims[at]))
        )
        figures = (
            100 * n_refused / max(n_added * len(targets), 1),
            100 - accepted(np.array(targets)),
            accepted(impostors),
            eer(np.array(targets), impostors),
        )
        return [f"{n_added}{', confirmed' * confirmed}", *(f"{own:.1f}" for own in figures)]

    header = [
        "Takes offered",
        "Takes refused",
        "Owners rejected",
        "Impostors accepted",
        "EER",
    ]
    print_table(header, (row(*own) for own in ((0, False), (2, False), (2, True))))

    def with_takes(n_takes: int) -> list[str]:
        files = sorted(corpus("fsdd/recordings").glob("*.wav"))
        groups = [files[at : at + 10] for at in range(0, len(files), 10)]
        people = [VERIFIER.make_voiceprint(group[:n_takes], check_takes=False) for group in groups]
        pairs = [(a, b) for a, b in np.ndindex(60, 60) if a // 6 == b // 6]
        scores = VERIFIER.score_trials(
            [take for _, b in pairs for take in groups[b][6:]],
            [people[a] for a, _ in pairs for _ in range(4)],
        )
        is_own = np.repeat([a == b for a, b in pairs], 4)
        return [
            str(n_takes),
            f"{100 - accepted(scores[is_own]):.1f}",
            f"{accepted(scores[~is_own]):.2f}",
            f"{np.quantile(scores[~is_own], 0.99):.2f}",
        ]

    print_table(
        ["Takes of `fsdd`", "Owners rejected", "Impostors accepted", "Their 1% point"],
        map(with_takes, (1, 3, 6)),
    )


def voiceprints() -> None:
    def eers(folder: str) -> list[float]:
        kinds = ("target", "impostor_known", "impostor_unknown", "wrong_phrase")
        targets, *others = scores_of(folder, enrolled(folder), np.asarray, *kinds)
        return [eer(targets, own) for own in others if len(own)]

    def row(folder: str) -> list[str]:
        with mock.patch.object(voiceprint, "_quantized", np.asarray):
            exact = eers(folder)
        return [
            f"`{folder}`",
            *(" / ".join(f"{value:.2f}" for value in own) for own in (exact, eers(folder))),
        ]

    print_table(
        ["Protocol", "EER, 32 bits a value", "EER, 8 bits"],
        map(row, ("phone", "commands", "fsdd/three", "sentences")),
    )
    takes = [
        (stretch("babble", 2), RATE) for _ in range(3)
    ]  # Speech with no pause, the worst case.
    sizes = [
        len(VERIFIER.make_voiceprint(takes, check_takes=False, keep_audio=own).to_bytes())
        for own in (False, True)
    ]
    print("\nThree takes of 2 s: {:,} bytes, and {:,} with their 8 kHz audio".format(*sizes))


if __name__ == "__main__":
    sections = {
        own.__name__: own
        for own in (
            noise,
            channels,
            shared_sounds,
            sound_alone,
            second_utterances,
            near_misses,
            enrollments,
            added_takes,
            voiceprints,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="*", choices=sections, default=list(sections))
    parser.add_argument("--model", default="default", help="a pretrained size, or a model file")
    parser.add_argument("--folders", nargs="+", default=FOLDERS, help="the protocols to run")
    options = parser.parse_args()
    VERIFIER, FOLDERS = load_verifier(options.model), options.folders
    for section in options.only:
        rng = np.random.default_rng(0)
        sections[section]()
