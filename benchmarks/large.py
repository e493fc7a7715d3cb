"""Print the tables of docs/large.md: the large verifier, with each corpus left out of its fitting.

python scripts/leave_out.py FOLDER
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
from left_out import LEFT_OUT, load_variant

import sklearn_tdsv as tdsv
from sklearn_tdsv.evaluation import evaluate


@cache
def usable(folder: str) -> tdsv.datasets.Protocol:
    """Keep the takes, and drop the models with a take in which no speech is found."""
    own, front_end = takes_only(folder), tdsv.PassphraseVerifier.pretrained().front_end_
    models = {
        name: takes
        for name, takes in own.models.items()
        if all(map(len, front_end.transform(takes)))
    }
    return replace(own, models=models)


@cache
def rows_of(folder: str) -> np.ndarray:
    own = usable(folder)
    return np.flatnonzero((own.kinds != "impostor_unknown") & np.isin(own.claims, list(own.models)))


@cache
def result(folder: str, size: str) -> tdsv.evaluation.Evaluation:
    own, rows = protocol(folder), rows_of(folder)
    trials = replace(usable(folder), claims=own.claims[rows], tests=[own.tests[at] for at in rows])
    return evaluate(trials, load_variant(options.variants, size, LEFT_OUT[folder]))


def eer(folder: str, scores: np.ndarray, kind: str) -> str:
    kinds = protocol(folder).kinds[rows_of(folder)]
    chosen = np.isin(kinds, ["target", kind])
    return f"{100 * tdsv.metrics.eer(kinds[chosen] == 'target', scores[chosen]):.1f}"


def voices(folder: str) -> Iterator[str]:
    yield eer(folder, run(folder, "CAM++").scores[rows_of(folder)], "impostor_known")
    for size in ("default", "large", "unclustered"):
        yield eer(folder, result(folder, size).scores, "impostor_known")


def words(folder: str) -> Iterator[str]:
    yield eer(folder, run(folder, "CAM++").scores[rows_of(folder)], "wrong_phrase")
    for size in ("default", "large"):
        yield eer(folder, result(folder, size).evidence["phrase"], "wrong_phrase")


def at_threshold(folder: str) -> Iterator[str]:
    kinds = protocol(folder).kinds[rows_of(folder)]
    own = result(folder, "large")
    accepted = 100 * (own.scores >= own.threshold)
    yield f"{accepted[kinds == 'impostor_known'].mean():.1f}"
    yield f"{accepted[kinds == 'wrong_phrase'].mean():.1f}"
    yield f"{100 - accepted[kinds == 'target'].mean():.1f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("variants", type=Path)
    parser.add_argument("--folders", nargs="+", choices=LEFT_OUT, default=LEFT_OUT)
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
        at_threshold: [
            "Protocol",
            "Impostors accepted",
            "The owner's wrong phrases accepted",
            "Owners rejected",
        ],
    }
    for cells, header in tables.items():
        print_table(header, ([f"`{own}`", *cells(own)] for own in options.folders))
