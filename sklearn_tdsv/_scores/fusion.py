"""Mporas's fusion: cluster the score vectors, then classify within each cluster."""

import warnings
from copy import copy
from typing import Any, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC
from sklearn.utils import check_random_state
from sklearn.utils.validation import has_fit_parameter

from sklearn_tdsv._base.parameters import COUNT, HasMethods, one_of
from sklearn_tdsv._scores.score_table import ScoreClassifier
from sklearn_tdsv._scores.weka import DiscretizedNaiveBayes, PrunedTree

CLASSIFIERS = ("logistic", "mlp", "c45", "svm", "bayes_net", "cart", "rep")
_LEAST_OF_EACH_CLASS = 5  # Distinct trials that a cluster needs for a classifier of its own.


class Logistic(LogisticRegression):
    """A logistic regression that is saved as its weights, which any scikit-learn can read."""

    stored_attributes = ("classes_", "coef_", "intercept_", "n_features_in_")

    def __init__(self) -> None:
        super().__init__(solver="newton-cholesky")


def _named(name: str, n_scores: int, seed: int) -> Any:
    if name == "mlp":
        return MLPClassifier(
            (max(2, n_scores // 2 + 1),), "logistic", solver="lbfgs", alpha=0.01, random_state=seed
        )
    if name == "svm":
        return SVC(kernel="linear")
    if name == "bayes_net":
        return DiscretizedNaiveBayes()
    return Logistic() if name == "logistic" else PrunedTree(name, seed)


class Expert:
    """A fitted classifier whose output is read as log-odds, whatever its kind."""

    stored_attributes = ("classifier", "least_probability", "platt", "shift")

    def __init__(
        self, classifier: Any, X: np.ndarray, y: np.ndarray, weights: np.ndarray, seed: int
    ) -> None:
        if has_fit_parameter(classifier, "sample_weight"):
            self.classifier = classifier.fit(X, y, sample_weight=weights)
        else:
            copies = weights
            if (weights != np.round(weights)).any() or weights.mean() > 10:
                # Rounding at random keeps each row's expected share; each class keeps one row.
                copies = np.floor(
                    weights / weights.mean() + np.random.default_rng(seed).random(len(y))
                )
                copies[[np.argmax(weights * (y == label)) for label in (0, 1)]] += 1
            rows = np.repeat(np.arange(len(y)), copies.astype(int))
            self.classifier = classifier.fit(X[rows], y[rows])
        # A pure leaf claims certainty, but n trials support odds of n + 1 to 1 at most.
        self.least_probability = 1 / (max(weights.sum(), len(y)) + 2)
        self.platt, self.shift = None, 0.0
        if not hasattr(classifier, "predict_proba"):
            self.platt = Logistic().fit(classifier.decision_function(X)[:, None], y, weights)

    def shifted(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Self:
        """Return a copy whose log-odds move as far as these trials support (prior: one nat)."""
        log_odds, twin = self.log_odds(X), copy(self)
        reach = weights.sum() + 1
        twin.shift = brentq(
            lambda shift: weights @ (y - expit(log_odds + shift)) - shift, -reach, reach
        )
        return twin

    def log_odds(self, X: np.ndarray) -> np.ndarray:
        """Compute the log-odds of a target."""
        if self.platt is not None:
            return self.platt.decision_function(self.classifier.decision_function(X)[:, None])
        final = self.classifier[-1] if isinstance(self.classifier, Pipeline) else self.classifier
        if isinstance(final, LogisticRegression):
            if final is self.classifier:  # Its own method spends most of its time on checks.
                return (X * final.coef_[0]).sum(axis=1) + final.intercept_[0] + self.shift
            return self.classifier.decision_function(X) + self.shift
        margin = self.least_probability
        return logit(margin + (1 - 2 * margin) * self.classifier.predict_proba(X)[:, 1])


class ClusteredScoreFusion(ScoreClassifier):
    """Fuse scores by k-means, then one classifier for each cluster (Mporas et al. 2016).

    Scores are standardised first. `decision_function` gives log-odds under the training set's
    share of targets, comparable across clusters. A cluster with under five trials of either
    class takes a logistic regression on all the trials, and fits only its offset. A trial with a
    score further outside the training range than that range is wide is never accepted.

    It may also come straight after speaker models in a Pipeline. It then learns from takes that
    are held out of the enrollment, a third at a time, and gives log-odds for every model.

    Parameters
    ----------
    n_clusters : int, default=1
        Clusters; never more than there are distinct trials.
    estimator : str or classifier, default="logistic"
        "logistic"; one of the paper's "mlp", "c45", "svm", "bayes_net", "cart" and "rep"; or any
        classifier with `predict_proba` or `decision_function`.
    cluster_on, classify_on : list of int, default=None
        The columns that k-means sees, and those that the classifiers see; by default all. So the
        clusters may follow a condition, such as a column of `EnrollmentCondition`.
    fallback : bool, default=True
        If False, as in the paper, a cluster has its own classifier however few trials it holds,
        and one that holds a single class always answers with that.
    random_state : int, RandomState or None, default=0
        Seeds k-means and the named classifiers.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The second is the target class.
    cluster_centers_ : ndarray of shape (n_clusters, n_scores)
        In the units of the scores.
    estimators_ : list of classifiers
        Each cluster's, fitted on standardised scores.
    is_fallback_ : ndarray of bool, of shape (n_clusters,)
        Which clusters took the logistic regression on all the trials.
    n_features_in_ : int

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> is_target = np.arange(400) < 80
    >>> scores = rng.normal(size=(400, 2)) + 3 * is_target[:, None]
    >>> fusion = ClusteredScoreFusion(n_clusters=3, estimator="bayes_net").fit(scores, is_target)
    >>> fusion.predict([[3.0, 3.0], [0.0, 0.0]])
    array([ True, False])
    """

    _parameter_constraints: dict = {
        "n_clusters": [COUNT],
        "estimator": [
            one_of(*CLASSIFIERS),
            HasMethods(["fit", "predict_proba"]),
            HasMethods(["fit", "decision_function"]),
        ],
        **{name: ["array-like", None] for name in ("cluster_on", "classify_on")},
        "fallback": ["boolean"],
        "random_state": ["random_state"],
    }
    stored_attributes = (
        *ScoreClassifier.stored_attributes,
        "centers_",
        "cluster_centers_",
        "plausible_range_",
        "absurd_log_odds_",
        "experts_",
        "is_fallback_",
    )

    def __init__(
        self,
        n_clusters: int = 1,
        estimator: Any = "logistic",
        *,
        cluster_on: Any = None,
        classify_on: Any = None,
        fallback: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.estimator = estimator
        self.cluster_on = cluster_on
        self.classify_on = classify_on
        self.fallback = fallback
        self.random_state = random_state

    @property
    def estimators_(self) -> list[Any]:
        """Each cluster's classifier."""
        return [expert.classifier for expert in self.experts_]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the clusters and train their classifiers.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_scores)
            Scores of trials whose test speech was not enrolled, as from `TrialScorer`.
        y : array-like of shape (n_trials,)
            Two labels; the greater marks targets.
        sample_weight : array-like of shape (n_trials,), default=None
            How many times each trial counts.

        Returns
        -------
        self
        """
        rows, y, weights = self._training_rows(X, y, sample_weight)
        seed = check_random_state(self.random_state).randint(2**31)
        points, inputs = (self._columns(rows, name) for name in ("cluster_on", "classify_on"))
        self.centers_ = np.zeros((1, rows.shape[1]))
        if self.n_clusters > 1:
            # Equal scores with both labels are two rows, and one point.
            n_clusters = min(self.n_clusters, len(set(map(bytes, points))))
            clusters = KMeans(n_clusters, random_state=seed).fit(points, sample_weight=weights)
            self.centers_ = np.zeros((n_clusters, rows.shape[1]))
            self.centers_[:, self._chosen("cluster_on")] = clusters.cluster_centers_
        self.cluster_centers_ = self.centers_ * self.scale_ + self.mean_
        width = np.ptp(inputs, axis=0)
        reach = np.where(width > 0, width, np.inf)
        self.plausible_range_ = (inputs.min(axis=0) - reach, inputs.max(axis=0) + reach)
        self.absurd_log_odds_ = -np.log(max(weights.sum(), len(y)) + 1)

        members = self._nearest(rows) == np.arange(len(self.centers_))[:, None]
        rarest = np.array([np.bincount(y[own], minlength=2).min() for own in members])
        self.is_fallback_ = (rarest < _LEAST_OF_EACH_CLASS * self.fallback) | ~members.any(axis=1)
        overall = Expert(Logistic(), inputs, y, weights, seed) if self.is_fallback_.any() else None
        self.experts_ = [
            overall.shifted(inputs[own], y[own], weights[own])
            if overall and is_fallback
            else self._expert(inputs[own], y[own], weights[own], seed)
            for own, is_fallback in zip(members, self.is_fallback_, strict=True)
        ]
        return self

    def _expert(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray, seed: int) -> Expert:
        if y.min() == y.max():  # Half a trial of the other class keeps the log-odds finite.
            more = np.r_[X, X[:1]], np.r_[y, 1 - y[0]], np.r_[weights, 0.5]
            return Expert(DummyClassifier(), *more, seed)
        if not isinstance(self.estimator, str):
            return Expert(clone(self.estimator), X, y, weights, seed)
        with warnings.catch_warnings():  # Like WEKA's, our perceptron trains for a fixed time.
            warnings.simplefilter("ignore", ConvergenceWarning)
            return Expert(_named(self.estimator, X.shape[1], seed), X, y, weights, seed)

    def _chosen(self, name: str) -> Any:
        return slice(None) if getattr(self, name) is None else np.asarray(getattr(self, name))

    def _columns(self, rows: np.ndarray, name: str) -> np.ndarray:
        try:
            return np.ascontiguousarray(rows[:, self._chosen(name)])
        except IndexError:
            raise ValueError(
                f"{name} must list some of the {rows.shape[1]} columns, not {getattr(self, name)}."
            ) from None

    def predict_cluster(self, X: Any) -> np.ndarray:
        """Find the cluster that decides each trial.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_scores)
            The scores.

        Returns
        -------
        ndarray of shape (n_trials,)
        """
        return self._nearest(self._test_rows(X))

    def _nearest(self, rows: np.ndarray) -> np.ndarray:
        # A centre is 0 in the columns that k-means did not see, so they add nothing.
        return ((self.centers_**2).sum(axis=1) - 2 * rows @ self.centers_.T).argmin(axis=1)

    def _log_odds(self, standardized: np.ndarray) -> np.ndarray:
        expert_of, inputs = self._nearest(standardized), self._columns(standardized, "classify_on")
        log_odds = np.empty(len(inputs))
        for number in np.unique(expert_of):
            own = expert_of == number
            log_odds[own] = self.experts_[number].log_odds(inputs[own])
        low, high = self.plausible_range_
        is_absurd = ((inputs < low) | (inputs > high)).any(axis=1)
        return np.where(is_absurd, np.minimum(log_odds, self.absurd_log_odds_), log_odds)
