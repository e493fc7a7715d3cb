"""Print the robustness of verifiers on corpora that were left out of all their training.

    python scripts/leave_out.py FOLDER
    python benchmarks/left_out.py FOLDER [--only SECTION ...] [--size SIZE]

It also needs `tdsv fetch bengali hyke speechocean`, and runs the shipped verifiers there.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path
from unittest import mock

import numpy as np
import robustness
from accuracy import THRESHOLD_HEADER, after_fit, protocol
from common import corpus, print_table
from robustness import RATE, accepted, enrolled, refusal, samples_of, scores_of
from variants import load_variant  # From scripts/, which `robustness` puts on the path.

from sklearn_tdsv import PassphraseVerifier
from sklearn_tdsv.datasets._channels import trimmed

# The corpus of each protocol, if the shipped verifiers were trained on any of it.
LEFT_OUT = {
    "phone": "phone",
    "commands": "commands",
    "fsdd/three": "",
    "sentences": "",
    "pins/english": "",
    "pins/arabic": "arabic",
    # Nor was any constant chosen on these. Keep it so.
    "bengali/digits": "",
    "bengali/pins": "",
}
N_TRIALS = 1500  # Of each kind in `other_corpora`.


def each_protocol() -> Iterator[str]:
    """Yield the protocols, each while `robustness` runs the verifier that has not heard it."""
    for folder in options.folders:
        robustness.VERIFIER = load_variant(options.variants, options.size, LEFT_OUT[folder])
        yield folder


def noise() -> None:
    robustness.print_conditions({own: robustness.in_conditions(own) for own in each_protocol()})


def channels() -> None:
    robustness.print_channels(each_protocol())


def others() -> None:
    sounds = [robustness.shared_sound(*own) for own in robustness.SHARED_SOUNDS]

    def row(folder: str) -> list[str]:
        [wrong] = scores_of(folder, enrolled(folder), np.asarray, "wrong_phrase")
        refused = np.mean([bool(refusal(own)) for own in protocol(folder).models.values()])
        noises = [not refusal([own]) for own in sorted(corpus("sounds/noises").iterdir())]
        most = np.max([measure(folder) for measure in sounds], axis=0)
        figures = accepted(wrong), 100 * refused, 100 * np.mean(noises), most[0], most[2]
        return [f"`{folder}`", *(f"{own:.1f}" for own in figures)]

    header = ["Protocol", "Wrong phrases accepted", "Good enrollments refused", "Noises enrolled"]
    header += ["Impostors under a shared sound, worst", "The sound alone, worst"]
    print_table(header, map(row, each_protocol()))


def fits() -> None:
    """Run `fit`, which takes its networks and its usual tails from the pretrained verifier."""

    def rows() -> Iterator[list[str]]:
        for folder in each_protocol():
            with mock.patch.object(
                PassphraseVerifier, "pretrained", lambda *_: robustness.VERIFIER
            ):
                yield from after_fit(folder) if protocol(folder).background else ()

    print_table(THRESHOLD_HEADER, rows())


def telephone_lines(seconds: float) -> list[list[np.ndarray]]:
    """Group the start of Hyke's lines of digits by the line and by the caller's sex."""
    groups = defaultdict(list)
    for path in sorted(corpus("hyke").glob("audio_data/*/*/*_[234].wav")):
        start = trimmed(samples_of(path), RATE)[: int(seconds * RATE)]
        groups[path.parts[-3], path.stem[-1]].append(np.pad(start, RATE // 8))
    return list(groups.values())


def learners_sentences() -> list[list[np.ndarray]]:
    """Group one reading by each speaker of speechocean762 by its sentence."""
    groups = defaultdict(dict)
    for listing in sorted(corpus("speechocean").glob("*/text")):
        for name, text in (own.split(None, 1) for own in listing.read_text("utf-8").splitlines()):
            groups[text][name[1:5]] = corpus(f"speechocean/WAVE/SPEAKER{name[1:5]}/{name}.WAV")
    return [list(map(samples_of, own.values())) for own in groups.values() if len(own) > 1]


def other_corpora() -> None:
    """Enroll one take, and let others say the same. Nothing was fitted on these corpora."""
    verifiers = [load_variant(None, size, "") for size in ("default", "large")]

    def holds_sound(samples: np.ndarray) -> bool:
        return len(verifiers[0].front_end_.transform([(samples, RATE)])[0]) > 0

    def row(name: str, groups: list[list[np.ndarray]]) -> list[str]:
        audio = [[(own, RATE) for own in group if holds_sound(own)] for group in groups]
        pairs = [pair for group in audio for pair in permutations(group, 2)]
        chosen = np.random.default_rng(0).permutation(len(pairs))[:N_TRIALS]
        takes, attempts = zip(*(pairs[at] for at in chosen), strict=True)
        cells, distinct = [name, str(len(takes))], {id(own): own for own in takes}
        for verifier in verifiers:
            people = {
                key: verifier.make_voiceprint([own], check_takes=False)
                for key, own in distinct.items()
            }
            scores = verifier.score_trials(attempts, [people[id(own)] for own in takes])
            cells.append(f"{100 * np.mean(scores >= verifier.threshold_):.1f}")
        return cells

    rows = {
        "Hyke, 0.6 s of digits": telephone_lines(0.6),
        "Hyke, 3 s of digits": telephone_lines(3),
        "speechocean762, a sentence": learners_sentences(),
    }
    print_table(["Speech", "Trials", "Default", "Large"], (row(*own) for own in rows.items()))


if __name__ == "__main__":
    sections = {own.__name__: own for own in (noise, channels, others, fits, other_corpora)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("variants", type=Path)
    parser.add_argument("--only", nargs="*", choices=sections, default=list(sections))
    parser.add_argument("--size", choices=("default", "large"), default="default")
    parser.add_argument("--folders", nargs="+", choices=LEFT_OUT, default=LEFT_OUT)
    options = parser.parse_args()
    for section in options.only:
        robustness.rng = np.random.default_rng(0)
        sections[section]()
