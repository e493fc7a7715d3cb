"""Train the default verifier again without one corpus, to measure on that corpus as on a new one.

    python scripts/leave_out.py FOLDER [--only CORPUS ...]

The background, the networks and the threshold are all fitted anew. It reads what train_networks.py
reads, and fills FOLDER for `train_large.py --variants` and benchmarks/left_out.py.
"""

import argparse
import warnings
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch
from train_networks import PLAN, corpus_of, fit_on_trials, fit_speech, load_words
from train_pretrained import (
    RATE,
    background,
    engine_of,
    fit_front_end,
    publish,
    system_of,
    word_tails,
)
from variants import SHIPPED_NETWORKS, TRAINING_CORPORA

from sklearn_tdsv import PassphraseVerifier
from sklearn_tdsv._base.container import to_container
from sklearn_tdsv._base.validation import as_recordings
from sklearn_tdsv._template import network
from sklearn_tdsv._verifier.calibration import Tail

N_SPEAKERS, N_WORDS = 100, 5  # As in the background of `phone`.


@cache
def front_end_without(corpus: str) -> Pipeline:
    """Fit the pretrained background without a corpus. It never held `phone`."""
    if corpus == "phone":
        return PassphraseVerifier.pretrained().front_end_
    return fit_front_end(np.random.default_rng(0), corpus)


def networks_without(corpus: str) -> dict[str, network.Network]:
    """Train on the scenes in which the corpus is neither the speech nor the background."""
    plan = [own for own in PLAN if corpus not in map(corpus_of, own[:2])]
    if corpus != "commands":
        return SHIPPED_NETWORKS | fit_on_trials(front_end_without(corpus), plan)
    plan += [("arabic", "pretrained", 270)]  # The only other words that are said more than once.
    speech = fit_speech(with_commands=False)
    return fit_on_trials(front_end_without(corpus), plan) | {"speech": speech}


def single_words(name: str) -> Bunch:
    """List one take of a few words by each of some speakers."""
    words = load_words(name, RATE)
    chosen = sorted({word for own in words.values() for word in own})[:N_WORDS]
    speakers = [who for who, own in words.items() if set(chosen) <= set(own)][:N_SPEAKERS]
    rows = [((words[who][word][0], RATE), who, word) for who in speakers for word in chosen]
    audio, speakers, phrases = zip(*rows, strict=True)
    return Bunch(audio=as_recordings(audio), speakers=speakers, phrases=phrases, sessions=None)


def tails_without(corpus: str) -> dict[str, Tail]:
    """Set the threshold on the hardest corpus left, through a front end that has not heard it."""
    rng = np.random.default_rng(0)
    if corpus != "phone":
        return word_tails(engine_of(front_end_without(corpus)), background("phone"), rng)
    each = [
        word_tails(engine_of(front_end_without(corpus_of(name))), single_words(name), rng)
        for name in ("speech-commands", "arabic")
    ]
    return max(each, key=lambda tails: tails["voice"].plain.quantiles[1])


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=TRAINING_CORPORA, default=TRAINING_CORPORA)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for corpus in options.only:
        networks = networks_without(corpus)
        content = to_container(network.MAGIC, 1, networks)
        (options.folder / f"networks-without-{corpus}.bin").write_bytes(content)
        network.shipped_networks().update(networks)  # Every scorer from here on takes these.
        verifier = PassphraseVerifier.pretrained()
        verifier.system_ = system_of(engine_of(front_end_without(corpus)), tails_without(corpus))
        publish(verifier, options.folder / f"default-without-{corpus}.tdsv")
