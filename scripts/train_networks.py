"""Train the small networks in sklearn_tdsv/_template/networks.bin, but that of colouration.

    python scripts/train_networks.py [--only NETWORK ...]

TDSV_CORPORA names the folder that `tdsv fetch all` fills. Of its protocols only the backgrounds of
`commands`, `phrases/a` and `phone` are read. The music is Debian's asterisk-moh-opsound-wav, or
what TDSV_MUSIC names. Afterwards run train_pretrained.py and train_large.py, which rest on these.
"""

import argparse
import os
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from degradation import (
    Sounds,
    load_sounds,
    other_session,
    random_place,
    shared_sound,
)
from joblib import Parallel, delayed
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import QuantileRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch
from speech_examples import speech_examples

from sklearn_tdsv import PassphraseVerifier, TemplateScorer, datasets, make_engine, read_audio
from sklearn_tdsv._base.batches import join_rows
from sklearn_tdsv._base.container import to_container
from sklearn_tdsv._template import matching, network
from sklearn_tdsv._template.template_scorer import mixed
from sklearn_tdsv._verifier.calibration import fit_quantiles
from sklearn_tdsv.datasets._channels import Effect, trimmed

CORPORA = Path(os.environ["TDSV_CORPORA"])
TARGET = Path(network.__file__).with_name("networks.bin")
# The speech, the background that hears it and the number of scenes. The networks must suit any.
PLAN = [
    *[("speech-commands", "pretrained", 270)] * 2,
    ("speech-commands", "commands", 120),
    ("speech-commands", "phrases/a", 120),
    ("phrases/a", "pretrained", 40),
    ("phrases/a", "commands", 40),
    ("phone", "pretrained", 130),
    ("phone", "commands", 40),
    # These voices repeat themselves closely, as a few real ones do. That is no shared sound.
    ("synthetic", "pretrained", 30),
    ("synthetic", "synthetic", 30),
]
# The lists that come from one corpus under another name.
CORPUS_OF = {"speech-commands": "commands", "phrases/a": "arabic", "phrases/b": "arabic"}
JOINED = ("speech-commands", "phone", "arabic")  # Single words, which scenes join into phrases.
N_ENROLLED = 8  # In a scene; as many again only attempt.
# A shared sound is taken off the score more than once: an impostor must not gain by it.
SHARED_SOUND_FACTOR = 1.5
# How much each kind of trial counts in each network. A scene has 15 impostors for each target.
NOISE_WEIGHTS = {"target": 16, "replay": 2, "impostor": 1}
SHARING_WEIGHTS = {"target": 8, "replay": 2, "impostor": 1, "alone": 4}
SHARED_WEIGHTS = {"target": 1, "impostor": 1, "alone": 4}
BREVITY = (0.18, 0.27)  # That of about two words, and of one.
RANGE = (1e-4, 1 - 1e-4)  # The quantiles at which the inputs of a network are cut off.
WORDS_WEIGHTS = {
    "target": 1,
    "replay": 0.1,
    "other words": 1,
    "part": 2.5,
    "reversed": 3,
    "alone": 1,
}

type Words = dict[str, dict[str, list[np.ndarray]]]  # The takes of each word by each speaker.


class Trials(NamedTuple):
    """The kind and measures of each, and how far its voice evidence lies from the clean trial's."""

    kinds: np.ndarray
    measures: np.ndarray
    losses: np.ndarray
    is_shared: np.ndarray


def corpus_of(name: str) -> str:
    """Name the corpus that some speech comes from."""
    return CORPUS_OF.get(name, name)


def background_of(name: str, seed: int) -> Bunch:
    """List a protocol's background, or make synthetic voices."""
    if name == "synthetic":
        return datasets.make_passphrases(24, 4, 4, random_state=seed)
    return datasets.load_recordings(CORPORA / name / "background.csv")


def load_words(name: str, rate: int) -> Words:
    """Read a corpus of isolated words or phrases."""
    if name == "speech-commands":
        paths = sorted((CORPORA / name).rglob("*_nohash_*.wav"))
        rows = [(path, path.name.split("_")[0], path.parent.name) for path in paths]
    elif name == "arabic":  # The speakers and rounds of the background of `phrases/a`.
        paths = sorted((CORPORA / name).rglob("*[02468]_NO_0[135].wav"))
        rows = [(path, path.name.split("_")[0], path.parent.name) for path in paths]
    else:
        listed = background_of(name, seed=1001)
        rows = zip(listed.audio, listed.speakers, listed.phrases, strict=True)
    words: Words = defaultdict(dict)
    for audio, speaker, word in rows:
        if word:
            words[speaker].setdefault(word, []).append(read_audio(audio, rate)[0])
    return words


def front_end_of(background: str) -> Pipeline:
    """Fit a front end on a protocol's background."""
    listed = background_of(background, seed=1002)
    engine = make_engine(sample_rate=16_000 if background == "phrases/a" else 8000)
    return engine[:-1].fit(listed.audio, listed.speakers, learnedfeatures__phrases=listed.phrases)


def say(takes: Sequence[np.ndarray], rate: int, rng: np.random.Generator) -> np.ndarray:
    """Join words into a phrase."""
    if len(takes) == 1:
        return takes[0]
    parts = [np.pad(trimmed(own, rate), (0, rng.integers(rate // 11))) for own in takes]
    return np.pad(np.concatenate(parts), rate // 8)


def near_miss(phrase: list[str], others: list[str], rng: np.random.Generator) -> list[str]:
    """Change one word or, in a longer phrase, perhaps drop one, swap two or put others between."""
    kinds = ["change", "change", "drop", "swap", "add"]
    how = rng.choice(kinds) if len(phrase) > 2 else "change"
    if how == "add":
        at = rng.integers(1, len(phrase))
        return [*phrase[:at], *rng.choice(others + phrase, rng.integers(1, 5)), *phrase[at:]]
    at = rng.integers(len(phrase) - (how == "swap"))
    if how == "swap":
        return [*phrase[:at], phrase[at + 1], phrase[at], *phrase[at + 2 :]]
    return [*phrase[:at], *([rng.choice(others)] if how == "change" else []), *phrase[at + 1 :]]


def draw_scene(
    words: Words, joins: bool, rate: int, rng: np.random.Generator, *, varies: bool = True
) -> tuple | None:
    """Draw a phrase; return some speakers' takes, attempts, and (model, attempt, kind) trials.

    If it `varies`, half of the scenes have their attempts from another session.
    """
    vocabulary = sorted({word for own in words.values() for word in own})
    n_words = rng.choice([1, 1, 2, 3, 4, 5]) if joins else 1
    phrase = list(rng.choice(vocabulary, n_words, replace=False))
    counts = {who: min(len(own.get(word, ())) for word in phrase) for who, own in words.items()}
    most = sorted(counts.values())[-N_ENROLLED]
    has_targets = most > 1  # Where each word is said once, all trials are by impostors.
    n_takes = min(rng.choice([1, 1, 2, 3, 3, 4]), most - has_targets)
    order = [who for who in rng.permutation(list(words)) if counts[who]]
    enrolled = [who for who in order if counts[who] >= n_takes + has_targets]
    if not (enrolled := enrolled[:N_ENROLLED]) or most < 1:
        return None

    def spoken(who: str, said: list[str], take: int) -> np.ndarray:
        return say([words[who][word][take] for word in said], rate, rng)

    takes = [[spoken(who, phrase, take) for take in range(n_takes)] for who in enrolled]
    everybody = enrolled + [who for who in order if who not in enrolled][:N_ENROLLED]
    attempts = [spoken(who, phrase, -1) for who in everybody]
    trials = [
        (m, a, "target" if m == a else "impostor") for m, a in np.ndindex(N_ENROLLED, len(attempts))
    ]
    trials = [own for own in trials if has_targets or own[0] != own[1]]
    for model, who in enumerate(enrolled):
        own, others = attempts[model], [word for word in words[who] if word not in phrase]
        if not (has_targets and others):
            continue
        cut = np.searchsorted(np.cumsum(own**2), np.sum(own**2) * rng.uniform(0.35, 0.65))
        part = np.pad(own[:cut] if rng.random() < 0.5 else own[cut:], rate // 7)
        trials += [(model, len(attempts), "other words")]
        trials += [(model, len(attempts) + 1, "part" if model % 2 else "reversed")]
        attempts += [
            spoken(who, near_miss(phrase, others, rng), -1),
            part if model % 2 else own[::-1],
        ]
    if varies and rng.random() < 0.5:
        attempts = [other_session(own, rate, rng) for own in attempts]
    return takes, attempts, trials


def impostors_only(attempts: list, trials: list) -> tuple[list, list]:
    """Keep a scene's impostor trials, and drop the wrong phrases that end its attempts."""
    trials = [own for own in trials if own[2] == "impostor"]
    return attempts[: max(own[1] for own in trials) + 1], trials


def measure(front_end: Pipeline, takes: list, attempts: list, trials: list) -> np.ndarray:
    """Return the measures of the trials; NaN where a side holds no speech."""
    rate, found = front_end[0].sample_rate_, np.full((len(trials), len(matching.MEASURES)), np.nan)
    *enrolled, tests = (front_end.transform([(x, rate) for x in own]) for own in (*takes, attempts))
    model_of, test_of, _ = map(np.array, zip(*trials, strict=True))
    is_spoken = np.array([len(own) > 0 for own in tests])
    if is_spoken.any():
        joined, position = matching.join_tests(list(filter(len, tests))), np.cumsum(is_spoken) - 1
        for model, own in enumerate(enrolled):
            if all(map(len, own)) and (rows := (model_of == model) & is_spoken[test_of]).any():
                template = matching.make_template(own)
                found[rows] = matching.compare(template, joined, position[test_of[rows]])
    return found


def voice_of(measures: np.ndarray) -> np.ndarray:
    """Return the score that the correction is added to."""
    return mixed(*measures.T[:2], TemplateScorer().phrase_weight)


def draw_effects(
    sounds: Sounds, rng: np.random.Generator
) -> tuple[Effect, Effect, np.ndarray | None]:
    """Draw what happens to the takes and to the attempts, and any sound that they share."""
    where = rng.choice(["attempts", "takes", "both", "shared"], p=[0.47, 0.05, 0.16, 0.32])
    if where == "shared":
        effect, alone = shared_sound(sounds, rng)
        return effect, effect, alone
    effect = random_place(sounds, rng)
    return (
        np.asarray if where == "attempts" else effect,
        np.asarray if where == "takes" else effect,
        None,
    )


def scenes(pretrained: Pipeline, name: str, background: str, n_scenes: int, seed: int) -> Trials:
    """Measure each scene's trials clean, and three times degraded."""
    front_end = pretrained if background == "pretrained" else front_end_of(background)
    rate, rng = front_end[0].sample_rate_, np.random.default_rng(seed)
    words, sounds = load_words(name, rate), load_sounds(CORPORA, rate)

    def versions(takes: list, attempts: list, trials: list) -> Iterator[Trials]:
        clean = None
        for on_takes, on_attempts, alone in [(np.asarray, np.asarray, None)] + [
            draw_effects(sounds, rng) for _ in range(3)
        ]:
            heard, own = list(map(on_attempts, attempts)), list(trials)
            for model in range(N_ENROLLED if clean is None or alone is not None else 0):
                own.append((model, len(heard), "replay" if clean is None else "alone"))
                heard.append(takes[model][0] if clean is None else alone)
            found = measure(front_end, [list(map(on_takes, one)) for one in takes], heard, own)
            voice = voice_of(found)
            clean = voice if clean is None else clean
            kinds, is_shared = (
                np.array([kind for *_, kind in own]),
                np.full(len(own), alone is not None),
            )
            wanted = np.where(kinds == "alone", np.nanmin(clean), clean[: len(own)])
            yield Trials(kinds, found, wanted - voice, is_shared)

    drawn = (draw_scene(words, name in JOINED, rate, rng) for _ in range(n_scenes))
    return join_rows([own for scene in drawn if scene for own in versions(*scene)])


def fit_network(
    kind: type, X: np.ndarray, y: np.ndarray, weights: np.ndarray, n_units: int, **options: object
) -> network.Network:
    """Fit three networks, and join them into one that gives their mean."""
    X, y, weights = (own[weights > 0] for own in (X, y, weights))
    low, high = np.quantile(X, RANGE, axis=0)
    mean, spread = X.mean(axis=0), X.std(axis=0)
    rng, standard = np.random.default_rng(0), ((X.clip(low, high) - mean) / spread).astype("f4")
    members = []
    for seed in range(3):
        member = kind(
            hidden_layer_sizes=(n_units,),
            batch_size=512,
            random_state=seed,
            shuffle=False,
            **options,
        )
        members.append(member.set_params(max_iter=1, warm_start=True))
        for step_size in np.geomspace(1e-2, 2e-4, 8):
            rows = rng.choice(len(X), 600_000, p=weights / weights.sum())
            member.set_params(learning_rate_init=step_size).fit(standard[rows], y[rows])
    hidden = np.hstack([own.coefs_[0] for own in members]).T / spread
    arrays = {
        "low": low,
        "high": high,
        "hidden": hidden,
        "biases": np.concatenate([own.intercepts_[0] for own in members]) - hidden @ mean,
        "output": np.concatenate([own.coefs_[1][:, 0] for own in members]) / len(members),
        "offset": np.mean([own.intercepts_[1] for own in members], axis=0),
    }
    return {name: np.ascontiguousarray(own, "f4") for name, own in arrays.items()}


def weights_of(trials: Trials, by_kind: dict[str, float]) -> np.ndarray:
    """Weigh the trials of the given kinds that could be measured."""
    return np.array([by_kind.get(kind, 0) for kind in trials.kinds]) * ~np.isnan(trials.losses)


def fit_loss(trials: Trials, losses: np.ndarray, weights: np.ndarray) -> network.Network:
    """Learn what the score would have been in a quiet room, less what it is."""
    # In tenths, which is the size that the optimiser's steps suit.
    fitted = fit_network(MLPRegressor, trials.measures, 10 * losses, weights, 48, alpha=0.01)
    return fitted | {name: fitted[name] / 10 for name in ("output", "offset")}


def fit_noise_loss(trials: Trials) -> network.Network:
    """Learn what noise and rooms take from a score."""
    return fit_loss(trials, trials.losses, weights_of(trials, NOISE_WEIGHTS) * ~trials.is_shared)


def fit_shares_sound(trials: Trials) -> network.Network:
    """Learn the log-odds of a shared sound, which matter most in trials that may pass."""
    may_pass = expit((np.nan_to_num(voice_of(trials.measures)) - 0.08) / 0.03)
    weights = weights_of(trials, SHARING_WEIGHTS) * (0.1 + may_pass)
    return fit_network(MLPClassifier, trials.measures, trials.is_shared, weights, 24, alpha=0.05)


def fit_shared_loss(trials: Trials) -> network.Network:
    """Learn what a shared sound adds to a score."""
    has_gained = (trials.losses < 0) & (trials.kinds != "target")
    overshot = trials.losses * np.where(has_gained, SHARED_SOUND_FACTOR, 1)
    return fit_loss(trials, overshot, weights_of(trials, SHARED_WEIGHTS) * trials.is_shared)


def fit_words(trials: Trials) -> network.Network:
    """Learn the log-odds that the owner said the whole phrase, and how near misses score."""
    is_right = np.isin(trials.kinds, ["target", "replay"])
    weights = weights_of(trials, WORDS_WEIGHTS) * np.where(trials.losses == 0, 2, 1)
    fitted = fit_network(MLPClassifier, trials.measures, is_right, weights, 64, alpha=0.01)
    wrong = trials.measures[(weights > 0) & (trials.kinds == "other words") & ~trials.is_shared]
    # A wrong word is plainer in a short phrase. Two more units even out the tail over lengths.
    brevity = np.eye(len(matching.MEASURES))[matching.MEASURES.index("takes_brevity")]
    shortness = (wrong @ brevity).clip(*BREVITY)[:, None]
    slope = (
        QuantileRegressor(quantile=0.97, alpha=0)
        .fit(shortness[::4], network.predict(fitted, wrong)[0][::4])
        .coef_[0]
    )
    units = {"hidden": [brevity, brevity], "biases": -np.array(BREVITY), "output": [-slope, slope]}
    fitted |= {name: np.concatenate([fitted[name], own], dtype="f4") for name, own in units.items()}
    odds = network.predict(fitted, wrong)[0]
    # Near misses make the strict end of the tail. At the lax end other wrong phrases count too, and
    # they lie far lower: 30% of all exceed about what 45% of the near misses do.
    quantiles = np.r_[np.quantile(odds, 0.55), fit_quantiles("phrase", odds)[1:]]
    return fitted | {"quantiles": quantiles.astype("f4")}


def fit_speech(*, with_commands: bool = True) -> network.Network:
    """Learn the log-odds that a frame is speech."""
    return fit_network(MLPClassifier, *speech_examples(CORPORA, with_commands), 48, alpha=0.1)


FITS = {
    "noise_loss": fit_noise_loss,
    "shares_sound": fit_shares_sound,
    "shared_loss": fit_shared_loss,
    "words": fit_words,
}


def fit_on_trials(
    pretrained: Pipeline, plan: Sequence[tuple], names: Iterable[str] = FITS
) -> dict[str, network.Network]:
    """Train the networks that read a trial's measures."""
    jobs = (delayed(scenes)(pretrained, *own, seed) for seed, own in enumerate(plan))
    trials = join_rows(Parallel(-1)(jobs))
    return {name: FITS[name](trials) for name in names}


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    networks = dict(network.shipped_networks())
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--only", nargs="+", choices=[*FITS, "speech"], help="networks to replace; the others stay"
    )
    wanted = set(parser.parse_args().only or networks)
    if on_trials := wanted & set(FITS):
        networks |= fit_on_trials(PassphraseVerifier.pretrained().front_end_, PLAN, on_trials)
    if "speech" in wanted:
        networks["speech"] = fit_speech()
    TARGET.write_bytes(to_container(network.MAGIC, 1, networks))
