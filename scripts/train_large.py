"""Fit the fusion and the thresholds of the large pretrained verifier.

    python scripts/train_large.py [--variants FOLDER] [--cache FOLDER]

It reads what train_networks.py reads, and needs the `neural` and `textgrid` extras. Given the
folder that leave_out.py filled, it leaves the shipped verifier alone. It writes to that folder the
ones that benchmarks/large.py compares: each corpus left out, with and without clusters.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import parselmouth
import soxr
from degradation import load_sounds, random_place
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from train_networks import CORPORA, background_of, corpus_of, draw_scene, impostors_only, load_words
from train_pretrained import TARGET, front_end_without, publish
from variants import STAND_IN, TRAINING_CORPORA, load_variant

import sklearn_tdsv as tdsv
from sklearn_tdsv._base.batches import join_rows
from sklearn_tdsv._base.validation import Labels, as_recordings
from sklearn_tdsv._scores.engine import Engine
from sklearn_tdsv._scores.engine_parsing import parse_engine
from sklearn_tdsv._verifier.calibration import Tail, fit_quantiles, shift_between
from sklearn_tdsv._verifier.system import WIDEBAND, System, enrollment_conditions, name_background

# The speech and its number of scenes. `phone` has no target trials.
PLAN = [*[("speech-commands", 75)] * 2, ("arabic", 45), ("phrases/a", 25), ("phone", 130)]
COLUMNS = ("template", "embedding", "words", "bandwidth", "length")
TARGET_WEIGHT = 0.1  # Of all the targets of a corpus together, to its impostors.
LENGTH_BOUNDS = (12, 50)  # In weighted frames: one short word, and a few words.


class Trials(NamedTuple):
    """The kind of each, its columns for the fusion, and its takes' brevity."""

    kinds: np.ndarray
    columns: np.ndarray
    brevity: np.ndarray


def large_engine(learned: list, networks: tuple, words: object, fusion: object) -> Pipeline:
    """Put the three front ends, their speaker models and two conditions before a fusion."""
    embeddings, whisper = map(FrozenEstimator, networks)
    chains = [
        # Noise lowers the embedding's score, which leaves room for the whole allowance.
        (*learned, tdsv.TemplateScorer(noise_allowance=1.0, corrected=True)),
        (embeddings, tdsv.CosineScorer("scores")),
        (whisper, FrozenEstimator(words)),
        (embeddings, tdsv.EnrollmentCondition("bandwidth")),
        (*learned, tdsv.EnrollmentCondition("length", LENGTH_BOUNDS)),
    ]
    scorers = [tdsv.TrialScorer(make_pipeline(*own), "passphrase") for own in chains]
    union = FeatureUnion(list(zip(COLUMNS, scorers, strict=True)))
    return Pipeline([("scores", union), ("fusion", fusion)])


def fit_parts(left_out: str) -> tuple[tuple, tdsv.WarpScorer]:
    """Load both networks, and standardise Whisper's frames on some backgrounds."""
    embeddings = tdsv.SpeakerEmbeddings(padding=0.15).fit()
    whisper = tdsv.WhisperFeatures(remove_position=True).fit()
    steps = {"commands": 6, "phrases/a": 10, "phone": 20, "an4": 6}
    steps = {name: step for name, step in steps.items() if corpus_of(name) != left_out}
    audio = [own for name, step in steps.items() for own in background_of(name, 0).audio[::step]]
    return (embeddings, whisper), tdsv.WarpScorer().fit_background(whisper.transform(audio))


def ready_engine(
    front_end: Pipeline, networks: tuple, words: tdsv.WarpScorer, fusion: object
) -> Engine:
    """Return the engine with a default verifier's front end."""
    learned = list(map(FrozenEstimator, front_end))
    engine = parse_engine(large_engine(learned, networks, words, fusion))
    return engine.fit_background(engine.analyse(background_of("an4", 0).audio[:1]), Labels.of(1))


def other_mood(samples: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Change the pitch by about a fifth, and leave the formants where they are."""
    call = parselmouth.praat.call
    sound = call(parselmouth.Sound(samples.astype(float), rate), "To Manipulation", 0.01, 60, 500)
    pitch = call(sound, "Extract pitch tier")
    call(pitch, "Multiply frequencies", 0, len(samples) / rate, float(np.exp(rng.normal(0, 0.2))))
    call([pitch, sound], "Replace pitch tier")
    return call(sound, "Get resynthesis (overlap-add)").values[0]


def scenes(
    folder: Path | None, left_out: str, parts: tuple, name: str, n_scenes: int, seed: int
) -> tuple:
    """Score scenes that are plain, in another mood or noisy, half of them in the telephone band.

    Those of `phone` set the threshold, so they stay plain and hold only impostors. Where it is left
    out, another corpus stands in for it, through a front end that has not heard that corpus.
    """
    front_end, sets_threshold = (
        load_variant(folder, "default", left_out).front_end_,
        name == "phone",
    )
    if name == left_out == "phone":
        name, front_end = STAND_IN, front_end_without(STAND_IN)
    engine = ready_engine(front_end, *parts, tdsv.ClusteredScoreFusion())
    rate, rng = 8000 if name == "phone" else 16_000, np.random.default_rng(seed)
    spoken, sounds = load_words(name, rate), load_sounds(CORPORA, rate)

    def score(takes: list, attempts: list, trials: list) -> Trials:
        how = rng.choice(["plain", "mood", "noise", "noisy takes"], p=[0.35, 0.35, 0.2, 0.1])
        if sets_threshold:
            attempts, trials = impostors_only(attempts, trials)
        elif how == "mood":
            attempts = [other_mood(own, rate, rng) for own in attempts]
        elif how != "plain":
            effect = random_place(sounds, rng)
            attempts = list(map(effect, attempts))
            takes = [list(map(effect, own)) for own in takes] if how == "noisy takes" else takes
        heard_at = rng.choice([8000, rate])

        def hear(audio: list) -> list:
            items = [(soxr.resample(own, rate, heard_at), int(heard_at)) for own in audio]
            return engine.adapt(engine.analyse(as_recordings(items)))

        people = {n: own for n, own in enumerate(map(hear, takes)) if all(own)}
        tests = hear(attempts)
        usable = [own for own in trials if own[0] in people and tests[own[1]]]
        model_of, test_of, kinds = map(np.array, zip(*usable, strict=True))
        columns = engine.score(engine.enroll(people), model_of, tests, test_of).columns
        brevity = {n: enrollment_conditions(own)["brevity"] for n, own in people.items()}
        return Trials(kinds, columns, np.array([brevity[own] for own in model_of]))

    drawn = (
        draw_scene(spoken, name != "phrases/a", rate, rng, varies=not sets_threshold)
        for _ in range(n_scenes)
    )
    return tuple(join_rows([score(*own) for own in drawn if own]))  # As a cache can hold it.


def fit_fusion(corpora: dict[str, Trials], n_clusters: int) -> tdsv.ClusteredScoreFusion:
    """Learn to weigh the two voice scores, by bandwidth and length if there are clusters."""
    rows = []
    for own in corpora.values():
        is_target, is_impostor = own.kinds == "target", own.kinds == "impostor"
        if is_target.any():
            weights = np.where(is_target, TARGET_WEIGHT * is_impostor.sum() / is_target.sum(), 1)
            rows.append(
                [part[is_target | is_impostor] for part in (own.columns, is_target, weights)]
            )
    fusion = tdsv.ClusteredScoreFusion(n_clusters, cluster_on=[3, 4], classify_on=[0, 1, 3, 4])
    return fusion.fit(*map(np.concatenate, zip(*rows, strict=True)))


def voice_tail(corpora: dict[str, Trials], fusion: tdsv.ClusteredScoreFusion) -> Tail:
    """Take the hardest corpus and bandwidth, for single words and for several.

    A wide band gets no lower bar, since for the Arabic speakers it is the harder one.
    """

    def quantiles(is_word: bool) -> Iterator[np.ndarray]:
        for own, is_wide in product(corpora.values(), (False, True)):
            chosen = (own.kinds == "impostor") & ((own.brevity > 0.5) == is_word)
            chosen &= (own.columns[:, 3] >= WIDEBAND) == is_wide
            if chosen.sum() >= 300:
                yield fit_quantiles("voice", fusion.decision_function(own.columns[chosen]))

    several, one = (Tail(np.max(list(quantiles(own)), axis=0), {}) for own in (False, True))
    return several._replace(shifts={"brevity": shift_between(several, one, 1)})


def fit_large(
    default: tdsv.PassphraseVerifier, parts: tuple, corpora: dict[str, Trials], n_clusters: int = 4
) -> tdsv.PassphraseVerifier:
    """Make the verifier from the trials of some corpora."""
    (networks, words), everything = parts, join_rows(list(corpora.values()))
    near_misses = fit_quantiles("phrase", everything.columns[everything.kinds == "other words", 2])
    words = words.with_models({}).set_params(near_misses=tuple(near_misses.tolist()))
    fusion = fit_fusion(corpora, n_clusters)
    engine = ready_engine(default.front_end_, networks, words, FrozenEstimator(fusion))
    tails = {
        # A channel lifts CAM++ as well, so even an ordinary colouration counts.
        "voice": voice_tail(corpora, fusion)._replace(origins={"colouration": 0.0}),
        "first": default.system_.calibration["voice"],
        "phrase": Tail(engine.known_tails["phrase"], {}),
    }
    # What `fit` starts from: it learns the first front end anew, and keeps the rest.
    learned = [tdsv.LearnedFeatures(), tdsv.CodebookNormalizer()]
    verifier = tdsv.PassphraseVerifier.pretrained()
    verifier.engine = large_engine(learned, networks, words, FrozenEstimator(fusion))
    verifier.system_ = replace(
        System(engine, name_background(engine)), base_calibration=tails, calibration=tails
    )
    return verifier


def trials_without(
    folder: Path | None, left_out: str, memory: joblib.Memory
) -> tuple[tuple, dict[str, Trials]]:
    """Return the neural parts, and the trials of each corpus, with one corpus left out of all."""
    parts, score = memory.cache(fit_parts)(left_out), memory.cache(scenes, ignore=["parts"])
    dropped = {left_out} - {"phone"}  # `scenes` puts another corpus in the place of that one.
    plan = [(*own, seed) for seed, own in enumerate(PLAN) if corpus_of(own[0]) not in dropped]
    found = joblib.Parallel(-1)(
        joblib.delayed(score)(folder, left_out, parts, *own) for own in plan
    )
    corpora = defaultdict(list)
    for (name, *_), trials in zip(plan, found, strict=True):
        corpora[corpus_of(name)].append(Trials(*trials))
    return parts, {name: join_rows(own) for name, own in corpora.items()}


def write_variants(folder: Path, memory: joblib.Memory) -> None:
    """Leave out each corpus, with and without clusters; and none, without clusters."""
    for left_out in ("", *TRAINING_CORPORA):
        found = trials_without(folder, left_out, memory)
        default = load_variant(folder, "default", left_out)
        unclustered = fit_large(default, *found, n_clusters=1)
        publish(unclustered, folder / f"unclustered-without-{left_out or 'nothing'}.tdsv")
        if left_out:
            publish(fit_large(default, *found), folder / f"large-without-{left_out}.tdsv")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--variants", type=Path, help="the folder that leave_out.py filled")
    parser.add_argument("--cache", type=Path, help="keeps the scored trials for another run")
    options = parser.parse_args()
    folder = options.variants
    # Trials hold only for the default verifiers that scored them.
    defaults = [TARGET, *(sorted(folder.glob("default-*.tdsv")) if folder else ())]
    key = joblib.hash([own.read_bytes() for own in defaults])
    memory = joblib.Memory(options.cache and options.cache / key, verbose=0)
    if folder:
        write_variants(folder, memory)
    else:
        default = tdsv.PassphraseVerifier.pretrained()
        publish(fit_large(default, *trials_without(None, "", memory)), TARGET.with_stem("large"))
