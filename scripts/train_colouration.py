"""Train the network that tells how far a take's channel lifts impostors.

    python scripts/train_colouration.py

It reads what train_networks.py reads, and writes to the same file. Afterwards run
train_pretrained.py and train_large.py.
"""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
from degradation import random_channel
from joblib import Parallel, delayed
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline
from train_networks import (
    JOINED,
    TARGET,
    draw_scene,
    fit_network,
    front_end_of,
    impostors_only,
    load_words,
    measure,
    voice_of,
)

from sklearn_tdsv import PassphraseVerifier
from sklearn_tdsv._base.container import to_container
from sklearn_tdsv._template import network
from sklearn_tdsv._template.colouration import describe_channel

# The speech, the background that hears it and the number of scenes.
PLAN = [
    ("speech-commands", "pretrained", 250),
    ("phone", "pretrained", 250),
    ("arabic", "pretrained", 150),
    ("speech-commands", "phrases/a", 120),
    ("arabic", "phrases/a", 60),
    ("phone", "commands", 80),
    ("arabic", "commands", 80),
    ("synthetic", "pretrained", 30),
]
N_CHANNELS = 3  # For each scene, beside the one that it was recorded through.
DEVIATE = 0.075  # Of the voice score, after a typical `fit`.


def lifts(pretrained: Pipeline, name: str, background: str, n_scenes: int, seed: int) -> tuple:
    """Return what the network reads of each take, and how far its channel lifted impostors."""
    front_end = pretrained if background == "pretrained" else front_end_of(background)
    analyser, rng = front_end[0].analyser_, np.random.default_rng(seed)
    words = load_words(name, analyser.rate)

    def rows(takes: list, attempts: list, trials: list) -> Iterator[tuple]:
        attempts, trials = impostors_only(attempts, trials)
        channels = [np.asarray, *(random_channel(analyser.rate, rng) for _ in range(N_CHANNELS))]
        plain = None
        for channel in channels:
            heard = [channel(own[0]) for own in takes]
            found = measure(front_end, [[own] for own in heard], [*map(channel, attempts)], trials)
            scores = voice_of(found)
            plain = scores if plain is None else plain
            for take in heard:
                energies = analyser.energies((take - take.mean()).astype("f4"))
                if len((speech := analyser.find_speech(energies)).frames):
                    inputs = describe_channel(analyser, energies, speech)
                    yield inputs, np.nanmean(scores - plain)

    drawn = (draw_scene(words, name in JOINED, analyser.rate, rng) for _ in range(n_scenes))
    found = [row for scene in drawn if scene for row in rows(*scene)]
    return tuple(map(np.array, zip(*found, strict=True)))


def fit_colouration(pretrained: Pipeline, plan: Sequence[tuple]) -> network.Network:
    """Learn the lift, in deviates."""
    jobs = (delayed(lifts)(pretrained, *own, seed) for seed, own in enumerate(plan))
    inputs, lift = map(np.concatenate, zip(*Parallel(-1)(jobs), strict=True))
    return fit_network(MLPRegressor, inputs, lift / DEVIATE, np.ones(len(lift)), 16, alpha=1)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    fitted = fit_colouration(PassphraseVerifier.pretrained().front_end_, PLAN)
    networks = network.shipped_networks() | {"colouration": fitted}
    TARGET.write_bytes(to_container(network.MAGIC, 1, networks))
