"""
Search states, lambda and clusters
==================================

One search over a whole system. It writes a heat map to grid_search.png.
"""

import tempfile

import matplotlib.pyplot as plt
from example_data import protocol_folder
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import FeatureUnion, Pipeline

import sklearn_tdsv as tdsv

folder = protocol_folder(__doc__)
background = tdsv.datasets.load_recordings(folder / "background.csv").audio
features = tdsv.CepstralFeatures().fit(background)
ubm = FrozenEstimator(tdsv.UBMTransformer(n_components=64).fit(features.transform(background)))
data = tdsv.datasets.load_trials(folder, n_groups=3, features=features)

clusters, weights, states = [1, 5, 10], [0.2, 0.5, 1.0], [5, 10, 20]
grid = {
    "fusion__n_clusters": clusters,
    "scores__td__estimator__hmm_weight": weights,
    "scores__td__estimator__n_states": states,
}
with tempfile.TemporaryDirectory() as cache:
    modes = [("td", tdsv.TrialScorer(tdsv.SCHMMPassphraseScorer(ubm=ubm), memory=cache))]
    if all(trial.free_test is not None for trial in data.trials):
        modes.append(("ti", tdsv.TrialScorer(tdsv.MAPSpeakerModel(ubm=ubm), "free", cache)))
    system = Pipeline([("scores", FeatureUnion(modes)), ("fusion", tdsv.ClusteredScoreFusion())])
    search = GridSearchCV(system, grid, cv=GroupKFold(3), scoring=tdsv.neg_eer_scorer)
    search.fit(data.trials, data.is_target, groups=data.groups)
print(f"Best EER {abs(search.best_score_):.2%} with {search.best_params_}")

eers = -100 * search.cv_results_["mean_test_score"].reshape(3, 3, 3)  # Sorted by parameter name.
figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained", sharey=True)
for ax, n_clusters, table in zip(axes, clusters, eers, strict=True):
    image = ax.imshow(table, vmin=eers.min(), vmax=eers.max(), cmap="viridis_r")
    ax.set(title=f"n_clusters = {n_clusters}", xlabel="States")
    ax.set_xticks(range(3), states)
    ax.set_yticks(range(3), weights)
axes[0].set_ylabel("Lambda")
figure.colorbar(image, ax=axes, label="EER (%)")
figure.savefig("grid_search.png")
