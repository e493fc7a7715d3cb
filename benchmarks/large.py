"""Print the tables of docs/large.md: the large verifier, with each corpus left out of its fitting.

python scripts/train_large.py --variants FOLDER
python benchmarks/large.py FOLDER
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from accuracy import protocol, run, takes_only
from common import print_table

import sklearn_tdsv as tdsv
from sklearn_tdsv.evaluation import evaluate

LEFT_OUT = {
    "phone": "nothing",  # It has no target trial to train on, so only the threshold rests on it.
    "commands": "commands",
    "fsdd/three": "nothing",
    "sentences": "nothing",
    "pins/english": "nothing",
    "pins/arabic": "arabic",
}


@cache
def kinds_of(folder: str) -> np.ndarray:
    return protocol(folder).kinds[protocol(folder).kinds != "impostor_unknown"]


@cache
def large(folder: str, n_clusters: int = 4, left_out: str = "") -> tdsv.evaluation.Evaluation:
    own, rows = protocol(folder), np.flatnonzero(protocol(folder).kinds != "impostor_unknown")
    trials = replace(
        takes_only(folder), claims=own.claims[rows], tests=[own.tests[at] for at in rows]
    )
    path = options.variants / f"without-{left_out or LEFT_OUT[folder]}-{n_clusters}.tdsv"
    return evaluate(trials, tdsv.PassphraseVerifier.load(path))


def eer(folder: str, scores: np.ndarray, kind: str) -> str:
    kinds = kinds_of(folder)
    scores = (
        scores
        if len(scores) == len(kinds)
        else scores[protocol(folder).kinds != "impostor_unknown"]
    )
    chosen = np.isin(kinds, ["target", kind])
    return f"{100 * tdsv.metrics.eer(kinds[chosen] == 'target', scores[chosen]):.1f}"


def voices(folder: str) -> Iterator[str]:
    results = run(folder, "CAM++"), run(folder, "pretrained"), large(folder), large(folder, 1)
    yield from (eer(folder, own.scores, "impostor_known") for own in results)


def words(folder: str) -> Iterator[str]:
    yield eer(folder, run(folder, "CAM++").scores, "wrong_phrase")
    for own in (run(folder, "pretrained"), large(folder)):
        yield eer(folder, own.evidence["phrase"], "wrong_phrase")


def at_threshold(folder: str) -> Iterator[str]:
    for own, kinds in (
        (run(folder, "pretrained"), protocol(folder).kinds),
        (large(folder), kinds_of(folder)),
    ):
        accepted = 100 * (own.scores >= own.threshold)
        rates = [
            accepted[kinds == kind].mean() for kind in ("impostor_known", "wrong_phrase", "target")
        ]
        yield f"{rates[0]:.1f} / {rates[1]:.1f} / {100 - rates[2]:.1f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("variants", type=Path)
    options = parser.parse_args()
    tables = {
        voices: [
            "Impostors who know the phrase",
            "CAM++",
            "Default",
            "Large",
            "Large, no clusters",
        ],
        words: ["The owner's wrong phrases", "CAM++", "Default", "Large"],
        at_threshold: ["At the threshold", "Default", "Large"],
    }
    for cells, header in tables.items():
        print_table(header, ([f"`{own}`", *cells(own)] for own in LEFT_OUT))
    result = large("phone", left_out="phone")
    accepted = result.scores[kinds_of("phone") == "impostor_known"] >= result.threshold
    print(f"\nWith a threshold from no telephone speech, `phone` lets in {accepted.mean():.1%}")
