"""Print the accuracy tables of docs/accuracy.md.

python benchmarks/accuracy.py [--only SECTION ...] [--plot FILE]
"""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from unittest import mock

import baseline
import numpy as np
from common import corpus, print_table
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.utils import Bunch

import sklearn_tdsv as tdsv
from sklearn_tdsv import metrics
from sklearn_tdsv._template import matching, projection, trajectories
from sklearn_tdsv.evaluation import evaluate
from sklearn_tdsv.metrics._bootstrap import draw_measures

KINDS = baseline.KINDS
CORPORA = {"phrases": ("phrases/a", "phrases/b"), "phone": ("phone",), "commands": ("commands",)}
FOLDERS = [folder for folders in CORPORA.values() for folder in folders]
UNSEEN = ("p0", "p1", "p2", "p3", "p4")
# The phrases taken out of a background. The free sentences of `phone` hold its words, so they go.
LACKED = {
    "phrases/a": UNSEEN,
    "phone": ("", "operator", "voyager"),
    "commands": ("on", "left", "yes", "go", "stop"),
}
THRESHOLD_HEADER = ["Protocol", "Background", "impostor_known accepted", "wrong_phrase accepted"]
THRESHOLD_HEADER += ["Targets rejected", "The same at exactly 1%"]


@cache
def protocol(folder: str) -> tdsv.datasets.Protocol:
    return tdsv.datasets.load_protocol(corpus(folder))


def takes_only(folder: str) -> tdsv.datasets.Protocol:
    """Leave out the free speech, for systems that do not use it."""
    own = protocol(folder)
    models = {
        name: [one for one in speech if not one.free_speech] for name, speech in own.models.items()
    }
    return replace(own, models=models)


@cache
def run(folder: str, system: str = "default", **options: object) -> tdsv.evaluation.Evaluation:
    if system == "pretrained":
        return evaluate(protocol(folder), verifier=tdsv.PassphraseVerifier.pretrained())
    if system == "large":
        return evaluate(takes_only(folder), tdsv.PassphraseVerifier.pretrained(size="large"))
    if system == "CAM++":  # The cosine to the mean embedding of the takes.
        engine = make_pipeline(FrozenEstimator(tdsv.SpeakerEmbeddings().fit()), tdsv.CosineScorer())
        return evaluate(takes_only(folder), engine)
    if system == "i-vector":
        steps = tdsv.CepstralFeatures(), tdsv.UBMTransformer(64), tdsv.IVectorTransformer()
        return evaluate(protocol(folder), make_pipeline(*steps, tdsv.PLDAScorer()))
    return evaluate(protocol(folder), system, **options)


def without_phrases(
    folder: str, phrases: tuple[str, ...]
) -> tuple[tdsv.datasets.Protocol, np.ndarray]:
    """Take phrases out of the background; return the protocol, and the trials of their models."""
    whole = protocol(folder)
    kept = np.flatnonzero(~np.isin(whole.background.phrases, phrases))
    background = Bunch(
        **{name: np.array(values)[kept] for name, values in whole.background.items()}
    )
    models = [
        row["model"]
        for row in baseline.read_rows(corpus(folder) / "enroll.csv")
        if row["phrase"] in phrases
    ]
    return replace(whole, background=background), np.isin(whole.claims, models)


def eers(folder: str, scores: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    kinds, scores = protocol(folder).kinds[rows], scores[rows]
    chosen = [(kinds == "target") | (kinds == kind) for kind in KINDS]
    return 100 * np.array([metrics.eer(kinds[own] == "target", scores[own]) for own in chosen])


def resampled_eers(folder: str, scores: np.ndarray, among: np.ndarray, seed: int) -> np.ndarray:
    own = protocol(folder)
    each = (among & np.isin(own.kinds, ["target", kind]) for kind in KINDS)
    draws = [
        draw_measures(
            own.kinds[rows] == "target", [scores[rows]], own.speakers[rows], metrics.eer, 300, seed
        )
        for rows in each
    ]
    return 100 * np.hstack([one[:290] for one in draws])  # A few may have lacked a kind.


def with_intervals(
    scores: dict[str, np.ndarray], among: dict[str, np.ndarray] | None = None
) -> list[str]:
    among = among or {folder: np.ones(len(own), bool) for folder, own in scores.items()}
    point = np.mean([eers(folder, own, among[folder]) for folder, own in scores.items()], axis=0)
    draws = np.mean(
        [
            resampled_eers(folder, own, among[folder], n)
            for n, (folder, own) in enumerate(scores.items())
        ],
        axis=0,
    )
    return [
        f"{value:.2f} ({low:.1f}-{high:.1f})"
        for value, low, high in zip(point, *np.percentile(draws, [2.5, 97.5], axis=0), strict=True)
    ]


def triple(values: np.ndarray) -> str:
    return " / ".join(f"{value:.2f}" for value in values)


def systems() -> None:
    def rows() -> Iterator[list[str]]:
        for name, folders in CORPORA.items():
            yield [
                f"`{name}`",
                "baseline",
                *with_intervals({own: baseline.score(corpus(own)) for own in folders}),
            ]
            yield ["", "CAM++", *with_intervals({own: run(own, "CAM++").scores for own in folders})]
            yield ["", "**default**", *with_intervals({own: run(own).scores for own in folders})]
            bare = {
                own: run(own).model.combine(run(own).model.name_parts(run(own).parts))
                for own in folders
            }
            yield ["", "its engine alone", *with_intervals(bare)]
        unseen = {folder: without_phrases(folder, UNSEEN) for folder in CORPORA["phrases"]}
        among = {folder: trials for folder, (_, trials) in unseen.items()}
        yield [
            "`phrases`, unseen",
            "baseline",
            *with_intervals({own: baseline.score(corpus(own), UNSEEN) for own in unseen}, among),
        ]
        yield [
            "",
            "**default**",
            *with_intervals({own: evaluate(unseen[own][0]).scores for own in unseen}, among),
        ]
        for folder in ("phone", "fsdd/one", "fsdd/three", "sentences"):
            for name, system in ((f"`{folder}`", "pretrained"), ("", "CAM++"))[
                : 1 + (folder != "phone")
            ]:
                yield [name, system, *with_intervals({folder: run(folder, system).scores})]

    print_table(["Corpus", "System", *KINDS], rows())


def families() -> None:
    """Set the field's usual systems beside the two verifiers."""
    names = {
        "gmm-ubm": "GMM-UBM",
        "ebd": "EBD",
        "hilam": "HiLAM",
        "i-vector": "i-vector with PLDA",
        "CAM++": "CAM++",
        "default": "The default verifier",
        "large": "The large verifier, pretrained",
    }
    folders = ("phrases/a", "phone", "commands")
    rows = (
        [name, *(triple(eers(own, run(own, system).scores)) for own in folders)]
        for system, name in names.items()
    )
    print_table(["Family", *(f"`{own}`" for own in folders)], rows)


def at_threshold(
    folder: str, how: str, result: tdsv.evaluation.Evaluation, among: np.ndarray | bool = True
) -> list[str]:
    known, wrong, targets = (
        result.scores[(protocol(folder).kinds == kind) & among]
        for kind in ("impostor_known", "wrong_phrase", "target")
    )
    rates = [
        np.mean(known >= result.threshold),
        np.mean(wrong >= result.threshold),
        np.mean(targets < result.threshold),
        np.mean(targets < np.quantile(known, 0.99)),
    ]
    return [f"`{folder}`", how, *(f"{100 * rate:.1f}" for rate in rates)]


def after_fit(folder: str) -> Iterator[list[str]]:
    """Fit on the protocol's background: whole, with no phrase labels, and less some phrases."""
    whole = protocol(folder)
    yield at_threshold(folder, "its own", run(folder))
    background = Bunch(**(whole.background | {"phrases": [""] * len(whole.background.audio)}))
    yield at_threshold(folder, "no phrase labels", evaluate(replace(whole, background=background)))
    if folder in LACKED:
        reduced, among = without_phrases(folder, LACKED[folder])
        yield at_threshold(folder, "lacks the phrase", evaluate(reduced), among)


def thresholds() -> None:
    rows = [row for folder in FOLDERS for row in after_fit(folder)]
    for folder in ("phone", "fsdd/one", "fsdd/three"):
        rows.append(at_threshold(folder, "pretrained", run(folder, "pretrained")))
    print_table(THRESHOLD_HEADER, rows)


def engines() -> None:
    """Deploy the papers' systems; the frozen UBM has heard the speakers that set the threshold."""

    def row(folder: str, system: str) -> list[str]:
        own, engine = protocol(folder), tdsv.make_engine(system.removesuffix(", frozen UBM"))
        if "frozen" in system:
            engine = make_pipeline(
                FrozenEstimator(engine[:-1].fit(own.background.audio)), engine[-1]
            )
        result = evaluate(own, tdsv.PassphraseVerifier(engine=engine))
        known, wrong, targets = (
            100 * np.mean(result.scores[own.kinds == kind] >= result.threshold)
            for kind in ("impostor_known", "wrong_phrase", "target")
        )
        return [f"`{folder}`", system, *(f"{rate:.1f}" for rate in (known, wrong, 100 - targets))]

    systems = ("ebd-constrained", "ebd-constrained, frozen UBM", "mporas")
    print_table(
        [
            "Protocol",
            "Engine",
            "impostor_known accepted",
            "wrong_phrase accepted",
            "Targets rejected",
        ],
        (
            row(folder, system)
            for folder in ("phone", "commands", "phrases/a")
            for system in systems
        ),
    )


def halves() -> None:
    def rows() -> Iterator[list[str]]:
        for folder in ("phrases/a", "phone", "commands", "fsdd/three"):
            own, verifier = protocol(folder), tdsv.PassphraseVerifier.pretrained()
            if own.background:
                verifier = tdsv.PassphraseVerifier().fit(
                    own.background.audio, own.background.speakers, own.background.phrases
                )
            for name, speech in own.models.items():
                verifier.enroll(name, speech, check_takes=False)
            targets, firsts, reverses = np.flatnonzero(own.kinds == "target"), [], []
            for samples, rate in (tdsv.read_audio(own.tests[at]) for at in targets):
                middle = np.searchsorted(np.cumsum(samples**2), np.sum(samples**2) / 2)
                firsts.append((np.pad(samples[:middle], (0, rate // 4)), rate))
                reverses.append((samples[::-1], rate))
            passed = [
                np.mean(verifier.score_trials(audio, own.claims[targets]) >= verifier.threshold_)
                for audio in (firsts, reverses)
            ]
            yield [
                f"`{folder}`",
                *(f"{100 * share:.1f}" for share in passed),
            ]

    print_table(
        ["Protocol", "First half accepted", "Backwards accepted"],
        rows(),
    )


def second_utterance() -> None:
    own = protocol("phone")
    verifier = tdsv.PassphraseVerifier().fit(
        own.background.audio, own.background.speakers, own.background.phrases
    )
    for name, speech in own.models.items():
        verifier.enroll(name, speech, check_takes=False)
    scores = verifier.score_trials(own.tests, own.claims, own.free_tests)
    accepted = [
        100 * np.mean(scores[own.kinds == kind] >= verifier.threshold_)
        for kind in ("target", *KINDS)
    ]
    print(
        f"\n`phone` with a second utterance: EER {triple(eers('phone', scores))}; targets, then "
        f"the three kinds, accepted: {triple(accepted)}"
    )


def parts() -> None:
    """Take one part out at a time. Parts with no parameter are patched out."""
    find_speech = trajectories.Analyser.find_speech

    def unweighted(*arguments: object) -> trajectories.SpeechFrames:
        speech = find_speech(*arguments)
        return speech._replace(weights=np.ones_like(speech.weights))

    patches = {
        "Nothing": [],
        "Session and pitch augmentation": [
            (projection, "change_session", lambda power, *_: power),
            (projection, "_PITCH_SPREAD", 0),
        ],
        "Pitch augmentation": [(projection, "_PITCH_SPREAD", 0)],
        "Phrase pairs across speakers": [(projection, "_PARTNERS", 0)],
        "The codebook": [(tdsv.CodebookNormalizer, "_mark", lambda _, __, utterance: utterance)],
        "Frame weights": [(trajectories.Analyser, "find_speech", unweighted)],
        "The band floor": [(trajectories, "_FLOOR", 1e-8)],
        "The offset for steady takes": [(matching, "_AGREEMENT_SHARE", np.zeros(2))],
    }

    def row(name: str, scores: dict[str, np.ndarray]) -> list[str]:
        table = [
            np.mean([eers(own, scores[own]) for own in folders], axis=0)
            for folders in CORPORA.values()
        ]
        return [name, *map(triple, table), f"{np.mean(table):.2f}"]

    def rows() -> Iterator[list[str]]:
        for name, changes in patches.items():
            with ExitStack() as stack:
                for change in changes:
                    stack.enter_context(mock.patch.object(*change))
                results = {
                    folder: evaluate(protocol(folder)) if changes else run(folder)
                    for folder in FOLDERS
                }
            yield row(
                name,
                {
                    folder: own.model.combine(own.model.name_parts(own.parts))
                    for folder, own in results.items()
                },
            )
        for name, column in (("The phrase space", 0), ("The voice space", 1)):
            yield row(name, {folder: run(folder).parts[:, column] for folder in FOLDERS})

    print_table(["Taken out", *(f"`{name}`" for name in CORPORA), "Mean"], rows())


def larcher() -> None:
    def row(name: str, system: str, **options: object) -> list[str]:
        tables = [
            tdsv.evaluation.error_table(protocol(own).kinds, run(own, system, **options).scores)
            for own in CORPORA["phrases"]
        ]
        means = [
            np.mean([table[kind]["eer"] for table in tables])
            for kind in ("impostor_unknown", "impostor_known", "all", "wrong_phrase")
        ]
        return [name, f"`{system}`", *(f"{100 * mean:.2f}" for mean in means)]

    rows = (
        row(f"`{features}`", system, features=features)
        for features in ("mfcc", "larcher")
        for system in ("gmm-ubm", "ebd", "ebd-constrained")
    )
    print_table(["Features", "System", "UNKNOWN", "KNOWN", "ALL", "wrong_phrase"], rows)


def variations() -> None:
    """Vary Larcher's system: exact scoring, found sync points and score normalisation."""
    found: dict[str, dict[str, np.ndarray]] = {}
    errors = []
    for folder in ("phrases/a", "phrases/b", "phone"):
        own = protocol(folder)
        features = tdsv.CepstralFeatures().fit(own.background.audio)
        background = features.transform(own.background.audio)
        ubm, cohort = (
            FrozenEstimator(tdsv.UBMTransformer().fit(background)),
            background[:: len(background) // 150],
        )
        trials = tdsv.datasets.load_trials(corpus(folder), features=features).trials
        free = tdsv.SCHMMPassphraseScorer(ubm=ubm, constrained=False)
        models = {
            "`gmm-ubm`": tdsv.MAPSpeakerModel(ubm),
            "`gmm-ubm`, exact": tdsv.MAPSpeakerModel(ubm, n_top=None),
            "`ebd`": free,
            "`ebd`, lambda = 1": clone(free).set_params(hmm_weight=1),
            "`ebd`, exact": tdsv.SCHMMPassphraseScorer(ubm=ubm, constrained=False, n_top=None),
            **{
                f"`ebd`, {method.upper()}-norm": tdsv.ScoreNormalizer(free, cohort, method)
                for method in ("z", "t", "s", "as")
            },
        }
        for name, model in models.items():
            found.setdefault(name, {})[folder] = eers(
                folder, tdsv.TrialScorer(model).fit_transform(trials)[:, 0]
            )
        if folder in CORPORA["phrases"]:
            takes = list(dict.fromkeys(own.tests))
            errors += list(
                np.subtract(
                    features.find_sync_points(takes, 2), [take.sync_points for take in takes]
                ).ravel()
            )
            bare = {take: replace(take, sync_points=()) for take in own.client_audio}
            stripped = replace(
                own,
                tests=[bare[take] for take in own.tests],
                models={name: tuple(map(bare.get, speech)) for name, speech in own.models.items()},
            )
            found.setdefault("`ebd-constrained`, found sync points", {})[folder] = eers(
                folder, evaluate(stripped, "ebd-constrained", sync_points=2).scores
            )
    rows = (
        [name, triple((own["phrases/a"] + own["phrases/b"]) / 2), triple(own.get("phone", []))]
        for name, own in found.items()
    )
    print_table(["System", "`phrases`", "`phone`"], rows)
    errors = np.abs(errors)
    print(
        f"\nFound sync points: median error {1000 * np.median(errors):.0f} ms, "
        f"{np.mean(errors < 0.1):.0%} within 100 ms"
    )


if __name__ == "__main__":
    sections = {
        section.__name__: section
        for section in (
            systems,
            families,
            thresholds,
            engines,
            halves,
            second_utterance,
            parts,
            larcher,
            variations,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="*", choices=sections, default=list(sections))
    parser.add_argument("--plot", help="draw the default system's DET curves on phrases/b here")
    arguments = parser.parse_args()
    for section in arguments.only:
        sections[section]()
    if arguments.plot:
        display = tdsv.plots.TrialDetDisplay.from_predictions(
            protocol("phrases/b").kinds, run("phrases/b").scores
        )
        display.figure_.set_size_inches(5, 4)
        display.figure_.savefig(arguments.plot, dpi=110)
