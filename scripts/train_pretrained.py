"""Train the background model that ships in the wheel.

    python scripts/train_pretrained.py              # writes sklearn_tdsv/verifier/pretrained.tdsv
    python scripts/train_pretrained.py --reference  # prints the tails of threshold.REFERENCE

TDSV_CORPORA names the folder of protocols. The model never hears `phone` or `fsdd`, which test it.
"""

import argparse
import os
from pathlib import Path

import numpy as np
from scipy.signal import butter, sosfilt
from sklearn.utils import Bunch
from sklearn_tdsv._verifier.threshold import estimate

from sklearn_tdsv import PassphraseVerifier, read_audio
from sklearn_tdsv._base.validation import Labels, label_codes
from sklearn_tdsv._verifier.background_trials import score_among
from sklearn_tdsv._verifier.known_phrases import KnownPhrases
from sklearn_tdsv.datasets import load_recordings

RATE = 8000
BAND = (150, 3800)  # Outside it, telephones, mains hum and codecs differ more than voices do.
TARGET = Path(__file__).parents[1] / "sklearn_tdsv" / "verifier" / "pretrained.tdsv"
FIELDS = ("audio", "speakers", "phrases", "sessions")


def background(name: str) -> Bunch:
    """Read a protocol's background list."""
    return load_recordings(Path(os.environ["TDSV_CORPORA"], name, "background.csv"))


def load(names: list[str], rng: np.random.Generator, step: int = 1) -> Bunch:
    """Read every `step`-th recording, and pass half of them through a random telephone filter."""
    data = Bunch(**{field: [] for field in FIELDS})
    for name in names:
        listed = background(name)
        for field in FIELDS:
            data[field] += list(listed[field][::step])
    data.audio = [read_audio(recording, RATE) for recording in data.audio]
    for at in np.flatnonzero(rng.random(len(data.audio)) < 0.5):
        edges = [rng.uniform(200, 350), rng.uniform(3200, 3700)]
        channel = butter(rng.integers(3, 8), edges, "band", fs=RATE, output="sos")
        data.audio[at] = (sosfilt(channel, data.audio[at][0]), RATE)
    return data


def fit(corpora: list[Bunch]) -> PassphraseVerifier:
    """Train on some corpora together."""
    columns = ([value for corpus in corpora for value in corpus[field]] for field in FIELDS)
    return PassphraseVerifier(sample_rate=RATE, band=BAND).fit(*columns)


def train() -> PassphraseVerifier:
    """Train on all corpora, and take the threshold from the hardest one left out.

    Users bring their own words and microphones, so the trials that set the threshold come from a
    corpus that the model being tried has never heard.
    """
    rng = np.random.default_rng(0)
    # `phrases` has most of the minutes and few of the speakers; `an4` is the reverse.
    phrases = load(["phrases/a", "phrases/b"], rng, step=2)
    an4, commands = load(["an4", "an4"], rng), load(["commands"], rng)
    verifier, calibrations = fit([phrases, an4, commands]), []
    for unheard, other in ((phrases, commands), (commands, phrases)):
        stranger = fit([other, an4])
        utterances = stranger.front_end_.transform(unheard.audio)
        labels = Labels(
            *(label_codes(unheard[field], field, len(utterances)) for field in FIELDS[1:])
        )
        draws = [score_among(utterances, labels, stranger.scorer_, rng) for _ in range(5)]
        known, _, fused, wrong_phrase, _ = map(np.concatenate, zip(*draws, strict=True))
        # The closer half stands for impostors of the client's own sex, who are the ones that try.
        known, fused = (scores[scores >= np.median(scores)] for scores in (known, fused))
        n_speakers = len(set(unheard.speakers))
        calibrations.append(estimate([known, known, fused, wrong_phrase], n_speakers, 0.01))
    verifier.calibration_ = max(calibrations, key=lambda own: own.threshold(0.01))
    verifier.known_phrases_ = KnownPhrases(*(part[:0] for part in verifier.known_phrases_))
    verifier._false_rejects.clear()
    return verifier


def print_reference() -> None:
    """Print the mean tails of two large backgrounds, none of whose speakers is a client."""
    tails = []
    for name in ("phone", "commands"):
        data = background(name)
        tails.append(PassphraseVerifier().fit(*(data[field] for field in FIELDS)).calibration_)
    for name, tail in zip(tails[0]._fields, np.mean(tails, axis=0), strict=True):
        print(name, tail.round(3))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--reference", action="store_true")
    if parser.parse_args().reference:
        print_reference()
    else:
        pretrained = train()
        pretrained.save(TARGET)
        TARGET.chmod(0o644)  # Every user of an install must read it, and it holds nobody's voice.
        Path(f"{TARGET}.lock").unlink(missing_ok=True)
        print(
            f"Wrote {TARGET.name}: threshold {pretrained.threshold_:.3f}, {pretrained.calibration_}"
        )
