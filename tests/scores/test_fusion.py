import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier

from sklearn_tdsv import ClusteredScoreFusion, metrics
from sklearn_tdsv._scores.fusion import CLASSIFIERS
from sklearn_tdsv._scores.weka import DiscretizedNaiveBayes, PrunedTree, mdl_cut_points

OTHERS = [KNeighborsClassifier(), RidgeClassifier(), RandomForestClassifier(20, random_state=0)]


def trials(rng, n=3000, share=0.05):
    y = np.arange(n) < share * n
    return (rng.normal(size=(n, 3)) + 2.2 * y[:, None]) * [1e-3, 1, 1e4], y


@pytest.mark.parametrize("estimator", [*CLASSIFIERS, *OTHERS], ids=str)
@pytest.mark.parametrize("n_clusters", [1, 20])
def test_every_classifier_gives_usable_log_odds(rng, estimator, n_clusters):
    (X, y), (X_new, y_new) = trials(rng), trials(rng)
    fusion = ClusteredScoreFusion(n_clusters, estimator).fit(
        X, y, sample_weight=rng.uniform(0.5, 1.5, len(y))
    )
    log_odds = fusion.decision_function(X_new)
    assert metrics.cllr(y_new, log_odds - np.log(0.05 / 0.95)) < 0.5
    assert metrics.eer(y_new, log_odds) < metrics.eer(y_new, X_new[:, 0])
    np.testing.assert_array_equal(fusion.predict(X_new), fusion.predict_proba(X_new)[:, 1] > 0.5)


def test_clusters_solve_what_one_line_cannot(rng):
    X = rng.normal(size=(2000, 2)) + np.repeat([[-8, 0], [8, 0]], 1000, axis=0)
    y = X[:, 0] * X[:, 1] > 0
    assert (
        ClusteredScoreFusion(1).fit(X, y).score(X, y)
        < 0.7
        < 0.9
        < ClusteredScoreFusion(4).fit(X, y).score(X, y)
    )


@pytest.mark.parametrize("estimator", CLASSIFIERS)
def test_a_cluster_of_targets_does_not_accept_absurd_scores(rng, estimator):
    y = np.arange(600) < 100
    fusion = ClusteredScoreFusion(2, estimator).fit(rng.normal(size=(600, 2)) + 10 * y[:, None], y)
    absurd = [[1e6, 1e6], [1e300, 10], [500, -400], [60, 10]]
    assert set(fusion.predict_cluster(absurd)) == set(fusion.predict_cluster([[10, 10]]))
    assert fusion.predict_proba(absurd)[:, 1].max() < 0.01
    assert fusion.predict([[10, 10], [14, 14]]).all()


def test_mdl_cuts_only_where_the_classes_change(rng):
    values, weights = np.arange(300.0), np.ones(300)
    np.testing.assert_array_equal(
        mdl_cut_points(values, values // 100 == 1, weights), [99.5, 199.5]
    )
    assert not len(mdl_cut_points(values, rng.integers(2, size=300), weights))


def test_bayes_net_counts_with_alpha_one_half():
    X, y = np.arange(30.0)[:, None], (np.arange(30) >= 20).astype(int)
    joint = np.array([20.5 * 0.5 / 21, 10.5 * 10.5 / 11])
    np.testing.assert_allclose(
        DiscretizedNaiveBayes().fit(X, y, np.ones(30)).predict_proba(X[-1:])[0], joint / joint.sum()
    )


@pytest.mark.parametrize("kind", ["c45", "cart", "rep"])
def test_pruning_removes_what_only_fits_noise(rng, kind):
    X = rng.normal(size=(1500, 2))
    y = ((X[:, 0] > 0) ^ (rng.random(1500) < 0.08)).astype(int)
    tree = PrunedTree(kind).fit(X, y, np.ones(1500))
    assert len(np.unique(tree.predict_proba(X)[:, 1])) < np.sum(tree.children_[:, 0] < 0) / 4
    X_new = rng.normal(size=(1500, 2))
    assert np.mean((tree.predict_proba(X_new)[:, 1] > 0.5) == (X_new[:, 0] > 0)) > 0.97


def test_clusters_on_a_condition_give_each_its_own_weights(rng):
    y, is_long = rng.random((2, 4000)) < 0.5
    scores = rng.normal(size=(4000, 2)) + 3 * y[:, None] * np.column_stack([is_long, ~is_long])
    X = np.column_stack([scores, is_long, 1e6 * y])  # The last column is not to be read.
    fusion = ClusteredScoreFusion(2, cluster_on=[2], classify_on=[0, 1]).fit(X, y)
    X[:, 3] = 1e9
    assert len(set(zip(fusion.predict_cluster(X), is_long, strict=True))) == 2
    assert fusion.score(X, y) > ClusteredScoreFusion().fit(X[:, :3], y).score(X[:, :3], y) + 0.04
    with pytest.raises(ValueError, match="cluster_on must list some of the 4 columns"):
        ClusteredScoreFusion(2, cluster_on=[4]).fit(X, y)


@pytest.mark.parametrize("estimator", CLASSIFIERS)
def test_the_fallback_can_be_turned_off(estimator, rng):
    y = np.arange(600) < 60
    X = rng.normal(size=(600, 2)) + 2.5 * y[:, None]
    with_it, without = (
        ClusteredScoreFusion(12, estimator, fallback=own).fit(X, y) for own in (True, False)
    )
    assert with_it.is_fallback_.any() and not without.is_fallback_.any()
    assert np.isfinite(without.decision_function(X)).all() and without.score(X, y) > 0.93
