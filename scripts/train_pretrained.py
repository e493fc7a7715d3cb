"""Set the threshold of the model that ships in the wheel, and give it the current networks.

    python scripts/train_pretrained.py [--new-background]

TDSV_CORPORA names the folder that `tdsv fetch` fills. The background stays as it is, since users'
voiceprints work with no other. --new-background shows how it was made, and writes another
beside it.
"""

import argparse
import os
from functools import cache
from itertools import batched, combinations
from pathlib import Path

import numpy as np
from scipy.signal import butter, sosfilt
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import Bunch
from train_networks import corpus_of, say

from sklearn_tdsv import PassphraseVerifier, TemplateScorer, make_engine, read_audio
from sklearn_tdsv._base.batches import join_rows
from sklearn_tdsv._base.validation import Labels, as_recordings
from sklearn_tdsv._scores.engine import Engine
from sklearn_tdsv._scores.engine_parsing import parse_engine
from sklearn_tdsv._verifier.background_trials import Scored, cross_fitted_scores, score_among
from sklearn_tdsv._verifier.calibration import Tail, shift_between, tail_of, with_margin
from sklearn_tdsv._verifier.system import System, brevity, name_background
from sklearn_tdsv._verifier.training import background_tail, usual_colouration
from sklearn_tdsv.datasets import load_recordings

RATE = 8000
BAND = (150, 3800)  # Outside it, telephones, mains hum and codecs differ more than voices do.
TARGET = Path(__file__).parents[1] / "sklearn_tdsv/_verifier/pretrained/default.tdsv"
N_DRAWS = 10
N_IN_GROUP = 5  # Words, of which every three make a phrase.


def background(name: str) -> Bunch:
    """Read a protocol's background list."""
    return load_recordings(Path(os.environ["TDSV_CORPORA"], name, "background.csv"))


def fit_front_end(rng: np.random.Generator, left_out: str = "") -> Pipeline:
    """Train on three corpora, half of the recordings through a random telephone filter."""
    # `phrases` has most of the minutes and few of the speakers; `an4` is the reverse.
    steps = [("phrases/a", 2), ("phrases/b", 2), ("an4", 1), ("an4", 1), ("commands", 1)]
    steps = [own for own in steps if corpus_of(own[0]) != left_out]
    audio, speakers, phrases = (
        [value for name, step in steps for value in background(name)[field][::step]]
        for field in ("audio", "speakers", "phrases")
    )
    audio = [read_audio(recording, RATE) for recording in audio]
    for at in np.flatnonzero(rng.random(len(audio)) < 0.5):
        edges = [rng.uniform(200, 350), rng.uniform(3200, 3700)]
        channel = butter(rng.integers(3, 8), edges, "band", fs=RATE, output="sos")
        audio[at] = (sosfilt(channel, audio[at][0]), RATE)
    front_end = make_engine(sample_rate=RATE, band=BAND)[:-1]
    return front_end.fit(audio, speakers, learnedfeatures__phrases=phrases)


@cache
def front_end_without(corpus: str) -> Pipeline:
    """Fit the pretrained background without a corpus. It never held `phone`."""
    if corpus == "phone":
        return PassphraseVerifier.pretrained().front_end_
    return fit_front_end(np.random.default_rng(0), corpus)


def typical_tails(rng: np.random.Generator, left_out: str = "") -> dict[str, Tail]:
    """Return the mean tails that `fit` finds on two large backgrounds; small ones lean on them."""
    found = []
    for data in (background(own) for own in ("phone", "commands") if own != left_out):
        labels = Labels.of(len(data.audio), data.speakers, data.phrases, data.sessions)
        engine = parse_engine(make_engine()).fit_analysis(data.audio, labels)
        found.append(cross_fitted_scores(engine, engine.analyse(data.audio), labels, rng))
    tails = {name: [background_tail(name, own) for own in found] for name in ("voice", "joint")}
    return {
        f"typical {name}": Tail(
            np.mean([tail.quantiles for tail in own], axis=0),
            {"novelty": np.mean([tail.shifts["novelty"] for tail in own], axis=0)},
        )
        for name, own in tails.items()
    }


def joined_words(data: Bunch, labels: Labels, rng: np.random.Generator) -> tuple[list, Labels]:
    """Join each speaker's words into phrases of three, and keep their free speech."""
    audio = [read_audio(own, RATE) for own in data.audio]
    rows = [(audio[at], labels.speakers[at], None) for at in np.flatnonzero(labels.phrases < 0)]
    for speaker in np.unique(labels.speakers):
        said = {
            labels.phrases[at]: audio[at][0] for at in np.flatnonzero(labels.speakers == speaker)
        }
        for group in batched(sorted(set(said) - {-1}), N_IN_GROUP, strict=False):
            for words in combinations(group, 3):
                rows.append(((say([said[own] for own in words], RATE, rng), RATE), speaker, words))
    audio, speakers, phrases = zip(*rows, strict=True)
    return list(audio), Labels.of(len(audio), speakers, phrases)


def word_tails(engine: Engine, data: Bunch, rng: np.random.Generator) -> dict[str, Tail]:
    """Measure a front end on single words by speakers that it has never heard.

    What longer phrases gain is measured on the same speakers, so that nothing else differs.
    """
    labels = Labels.of(len(data.audio), data.speakers, data.phrases, data.sessions)

    def scored(audio: list, labels: Labels) -> Scored:
        speech = engine.adapt(engine.analyse(as_recordings(audio)))
        return join_rows(
            [score_among(engine, speech, labels, rng)["plain"] for _ in range(N_DRAWS)]
        )

    trials, tails = (scored(data.audio, labels), scored(*joined_words(data, labels, rng))), {}
    words = engine.analyse([data.audio[at] for at in np.flatnonzero(labels.phrases >= 0)])
    takes = [own[0] for own in words if own]
    usual, origins = np.mean(list(map(brevity, takes))), {"colouration": usual_colouration(takes)}
    for name in ("voice", "joint"):
        one, several = (tail_of(name, own.raw, own.kinds) for own in trials)
        shift = shift_between(several, one, 1)
        tails[name] = Tail(one.quantiles - usual * shift, {"brevity": shift}, origins)
    # Free speech tells men from women better than one word does, so that a tail of both sexes
    # flatters it more. Its standard error makes up for that.
    tails["joint"] = with_margin(tails["joint"], len(set(labels.speakers)))
    return tails


def engine_of(front_end: Pipeline) -> Engine:
    """Put the current networks after a fitted front end."""
    engine = parse_engine(make_pipeline(FrozenEstimator(front_end), TemplateScorer()))
    return engine.fit_background(engine.analyse(background("an4").audio[:1]), Labels.of(1))


def system_of(engine: Engine, tails: dict[str, Tail]) -> System:
    """Calibrate an engine with these tails, and with its own for the phrase."""
    tails = {"phrase": Tail(engine.known_tails["phrase"], {})} | tails
    return System(engine, name_background(engine), base_calibration=tails, calibration=tails)


def foreign_tails(small: str, hardest: Bunch, rng: np.random.Generator) -> dict[str, Tail]:
    """Measure a front end from one small corpus, which tells foreign voices apart less well."""
    data = background(small)
    front_end = make_engine(sample_rate=RATE)[:-1].fit(
        data.audio, data.speakers, learnedfeatures__phrases=data.phrases
    )
    tails = word_tails(engine_of(front_end), hardest, rng)
    return {f"foreign {name}": own for name, own in tails.items()}


def calibrate(front_end: Pipeline, rng: np.random.Generator) -> System:
    """Fit the model's own tails, and those that `fit` falls back on."""
    # The hardest speech at hand: short words that the front end does not know, on like channels.
    engine, hardest = engine_of(front_end), background("phone")
    tails = word_tails(engine, hardest, rng) | foreign_tails("commands", hardest, rng)
    return system_of(engine, tails | typical_tails(rng))


def publish(verifier: PassphraseVerifier, target: Path) -> None:
    """Write a model file that holds nobody."""
    target.unlink(missing_ok=True)  # A new file has no unused pages.
    verifier.save(target)
    target.chmod(0o644)  # Every user of an install must read it, and it holds nobody's voice.
    Path(f"{target}.partial.lock").unlink(missing_ok=True)
    print(f"Wrote {target.name}, background {verifier.background_}: {verifier.system_.calibration}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--new-background", action="store_true")
    is_new, rng = parser.parse_args().new_background, np.random.default_rng(0)
    verifier, target = (
        PassphraseVerifier.pretrained(),
        TARGET.with_stem("new") if is_new else TARGET,
    )
    verifier.system_ = calibrate(fit_front_end(rng) if is_new else verifier.front_end_, rng)
    publish(verifier, target)
