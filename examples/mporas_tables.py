"""
Mporas's tables
===============

Tables 1 and 2 of Mporas, Safavi and Sotudeh (2016), then the same at equal operating points. The
protocol needs free enrollment speech and a free_path for each trial. A second folder gives the UBM
its speech, as the paper takes it from another corpus.
"""

import matplotlib.pyplot as plt
import numpy as np
from example_data import folders
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GroupKFold, StratifiedKFold

import sklearn_tdsv as tdsv
from sklearn_tdsv import metrics

CLASSIFIERS = ("mlp", "c45", "svm", "bayes_net", "cart", "rep", "logistic")
CLUSTERS = (1, 5, 10, 20)

folder, *other = folders(__doc__, 2)
background = tdsv.datasets.load_recordings(folder / "background.csv").audio
others = tdsv.datasets.load_recordings(other[0] / "background.csv").audio if other else []
features = tdsv.CepstralFeatures.mporas().fit(background + others)  # At the lower of their rates.
ubm = FrozenEstimator(tdsv.UBMTransformer(128).fit(features.transform(others or background)))


def engine_scores(data):
    engines = (
        tdsv.TrialScorer(tdsv.MAPSpeakerModel(ubm), speech) for speech in ("passphrase", "free")
    )
    return np.hstack([engine.fit_transform(data.trials) for engine in engines])


def fused(fusion, scores, data, cv):
    """Return each trial's held-out log-odds, and the share that the logistic fallback decided."""
    log_odds, fell_back = np.empty((2, len(scores)))
    for train, test in cv.split(scores, data.is_target, data.groups):
        fusion.fit(scores[train], data.is_target[train])
        log_odds[test] = fusion.decision_function(scores[test])
        fell_back[test] = fusion.is_fallback_[fusion.predict_cluster(scores[test])]
    return log_odds, fell_back.mean()


def print_table(title, data, cv, measure):
    scores = engine_scores(data)
    header = ["Method", *(f"c = {n}" for n in CLUSTERS), f"c = {CLUSTERS[-1]}, no fallback"]
    print(f"\n{title}\n\n| {' | '.join(header)} |\n" + "|---" * len(header) + "|")
    for name, column in zip(("TD alone", "TI alone"), scores.T, strict=True):
        at_equal_errors = column - metrics.eer_threshold(data.is_target, column)
        print(f"| {name} | {measure(data.is_target, at_equal_errors)} | | | | |")
    for name in CLASSIFIERS:
        fusions = [tdsv.ClusteredScoreFusion(n, name) for n in CLUSTERS]
        fusions.append(tdsv.ClusteredScoreFusion(CLUSTERS[-1], name, fallback=False))
        log_odds, shares = zip(*(fused(own, scores, data, cv) for own in fusions), strict=True)
        print(f"| {name} | {' | '.join(measure(data.is_target, own) for own in log_odds)} |")
    # The clusters are the same for every classifier, and so is this share.
    print(f"| Decided by the fallback | {' | '.join(f'{100 * own:.0f}' for own in shares)} |")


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

data = tdsv.datasets.load_trials(folder, **options)
scores = engine_scores(data)
fusion = tdsv.ClusteredScoreFusion(5).fit(scores, data.is_target)
tdsv.plots.FusionDisplay.from_estimator(fusion, scores, data.kinds)
plt.savefig("mporas_fusion.png")
