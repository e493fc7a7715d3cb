"""Tables 1 and 2 of Mporas, Safavi and Sotudeh (2016), then the same at equal operating points.

The protocol needs free enrollment speech and a free_path for each trial.
"""

import numpy as np
from example_data import protocol_folder
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GroupKFold, StratifiedKFold, cross_val_predict

import sklearn_tdsv as tdsv
from sklearn_tdsv import metrics

CLASSIFIERS = ("mlp", "c45", "svm", "bayes_net", "cart", "rep", "logistic")
CLUSTERS = (1, 5, 10, 20)

folder = protocol_folder(__doc__)
background = tdsv.datasets.load_recordings(folder / "background.csv").audio
features = tdsv.CepstralFeatures.mporas().fit(background)
ubm = FrozenEstimator(tdsv.UBMTransformer(n_components=128).fit(features.transform(background)))


def engine_scores(data):
    engines = (
        tdsv.TrialScorer(tdsv.MAPSpeakerModel(ubm), speech) for speech in ("passphrase", "free")
    )
    return np.hstack([engine.fit_transform(data.trials) for engine in engines])


def fused(name, n_clusters, scores, data, cv):
    fusion = tdsv.ClusteredScoreFusion(n_clusters, name)
    return cross_val_predict(
        fusion, scores, data.is_target, groups=data.groups, cv=cv, method="decision_function"
    )


def print_table(title, data, cv, measure):
    scores = engine_scores(data)
    print(
        f"\n{title}\n\n| Method | "
        + " | ".join(f"c = {n}" for n in CLUSTERS)
        + " |\n"
        + "|---" * 5
        + "|"
    )
    for name, column in zip(("TD alone", "TI alone"), scores.T, strict=True):
        at_equal_errors = column - metrics.eer_threshold(data.is_target, column)
        print(f"| {name} | {measure(data.is_target, at_equal_errors)} | | | |")
    for name in CLASSIFIERS:
        cells = (measure(data.is_target, fused(name, n, scores, data, cv)) for n in CLUSTERS)
        print(f"| {name} | {' | '.join(cells)} |")


def decisions(y, scores):
    rates = metrics.sensitivity(y, scores >= 0), metrics.specificity(y, scores >= 0)
    return " / ".join(f"{100 * rate:.1f}" for rate in rates)


def ranking(y, scores):
    rates = metrics.eer(y, scores), metrics.sensitivity_at_specificity(y, scores, 0.99)
    return " / ".join(f"{100 * rate:.1f}" for rate in rates)


options = {"kinds": ["impostor_known"], "features": features}
print_table(
    "Sensitivity / specificity in %; Table 1 is the column c = 1. Single modes are at their EER "
    "threshold. "
    "As in the paper, the 10 folds split trials, not speakers.",
    tdsv.datasets.load_trials(folder, **options),
    StratifiedKFold(10, shuffle=True, random_state=0),
    decisions,
)
print_table(
    "EER / sensitivity at 99% specificity, in %, pooled over three folds that share no speaker.",
    tdsv.datasets.load_trials(folder, n_groups=3, **options),
    GroupKFold(3),
    ranking,
)
