"""Train the default verifier again without one corpus, to measure on that corpus as on a new one.

    python scripts/leave_out.py FOLDER [--only CORPUS ...]

The background, the networks and the threshold are all fitted anew. It reads what train_networks.py
reads, and fills FOLDER for `train_large.py --variants` and benchmarks/left_out.py.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import train_colouration
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Bunch
from train_networks import PLAN, corpus_of, fit_on_trials, fit_speech, load_words
from train_pretrained import (
    RATE,
    background,
    engine_of,
    foreign_tails,
    front_end_without,
    publish,
    system_of,
    typical_tails,
    word_tails,
)
from variants import SHIPPED_NETWORKS, STAND_IN, TRAINING_CORPORA

from sklearn_tdsv import PassphraseVerifier
from sklearn_tdsv._base.container import to_container
from sklearn_tdsv._base.validation import as_recordings
from sklearn_tdsv._template import network
from sklearn_tdsv._verifier.calibration import Tail


def networks_without(corpus: str) -> dict[str, network.Network]:
    """Train on the scenes in which the corpus is neither the speech nor the background."""
    plan, channels_plan = (
        [own for own in whole if corpus not in map(corpus_of, own[:2])]
        for whole in (PLAN, train_colouration.PLAN)
    )
    front_end = front_end_without(corpus)
    found = {"colouration": train_colouration.fit_colouration(front_end, channels_plan)}
    if corpus == "commands":
        plan += [("arabic", "pretrained", 270)]  # The only other words said more than once.
        found["speech"] = fit_speech(with_commands=False)
    return SHIPPED_NETWORKS | found | fit_on_trials(front_end, plan)


def single_words(name: str) -> Bunch:
    """List one take of every word by each speaker."""
    words = load_words(name, RATE)
    rows = [((own[0], RATE), who, word) for who in words for word, own in words[who].items()]
    audio, speakers, phrases = zip(*rows, strict=True)
    return Bunch(audio=as_recordings(audio), speakers=speakers, phrases=phrases, sessions=None)


def tails_without(corpus: str) -> dict[str, Tail]:
    """Set the thresholds on the hardest corpus left, through a front end that has not heard it."""
    rng = np.random.default_rng(0)
    if corpus == "phone":
        front_end, hardest = front_end_without(STAND_IN), single_words(STAND_IN)
    else:
        front_end, hardest = front_end_without(corpus), background("phone")
    small = "phrases/a" if corpus == "commands" else "commands"
    tails = word_tails(engine_of(front_end), hardest, rng) | foreign_tails(small, hardest, rng)
    return tails | typical_tails(rng, corpus)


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
