"""The WEKA classifiers of Mporas et al. that scikit-learn has only the parts for.

They take 0/1 labels, and weights that count repeated rows.
"""

from typing import Any, Self

import numpy as np
from scipy.special import entr
from scipy.stats import beta
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.naive_bayes import CategoricalNB
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_random_state


def _class_weights(y: np.ndarray, sample_weight: np.ndarray) -> np.ndarray:
    return np.column_stack([y == 0, y == 1]) * sample_weight[:, None]


def _bits(counts: np.ndarray) -> np.ndarray:
    return entr(counts / counts.sum(axis=-1, keepdims=True)).sum(axis=-1) / np.log(2)


def mdl_cut_points(values: np.ndarray, y: np.ndarray, sample_weight: np.ndarray) -> np.ndarray:
    """Split a feature by entropy for as long as Fayyad and Irani's (1993) MDL rule allows."""
    levels, level_of = np.unique(values, return_inverse=True)
    counts = np.column_stack(
        [np.bincount(level_of, own) for own in _class_weights(y, sample_weight).T]
    )
    cuts, pending = [], [(0, len(levels))]
    while pending:
        low, high = pending.pop()
        if high - low < 2:
            continue
        left = np.cumsum(counts[low : high - 1], axis=0)
        right = np.cumsum(counts[high - 1 : low : -1], axis=0)[::-1]
        whole = counts[low:high].sum(axis=0)
        after = (left.sum(axis=1) * _bits(left) + right.sum(axis=1) * _bits(right)) / whole.sum()
        best = int(after.argmin())
        k, k_left, k_right = (np.count_nonzero(part) for part in (whole, left[best], right[best]))
        delta = np.log2(3**k - 2) - (
            k * _bits(whole) - k_left * _bits(left[best]) - k_right * _bits(right[best])
        )
        if _bits(whole) - after[best] > max(
            0, (np.log2(max(int(whole.sum()) - 1, 1)) + delta) / whole.sum()
        ):
            cuts.append(levels[low + best : low + best + 2].mean())
            pending += [(low, low + best + 1), (low + best + 1, high)]
    return np.sort(cuts)


class DiscretizedNaiveBayes(ClassifierMixin, BaseEstimator):
    """WEKA's BayesNet at its defaults: naive Bayes on MDL-discretised features, alpha 0.5."""

    stored_attributes = ("cut_points_", "bayes_", "classes_")

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray) -> Self:
        """Find the cut points, then count."""
        self.cut_points_ = [mdl_cut_points(column, y, sample_weight) for column in X.T]
        prior = _class_weights(y, sample_weight).sum(axis=0) + 0.5
        self.bayes_ = CategoricalNB(alpha=0.5, class_prior=prior / prior.sum())
        self.classes_ = self.bayes_.fit(self._bins(X), y, sample_weight).classes_
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Return both classes' probabilities."""
        return self.bayes_.predict_proba(self._bins(X))

    def _bins(self, X: np.ndarray) -> np.ndarray:
        return np.column_stack(list(map(np.searchsorted, self.cut_points_, X.T, strict=True)))


class _Tree:
    """A fully grown tree, and the means to prune it."""

    def __init__(self, criterion: str, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> None:
        grown = DecisionTreeClassifier(criterion=criterion, min_samples_leaf=2, random_state=0)
        self.grown = grown.fit(X, y, weights)
        self.counts = self.count(X, y, weights)

    def count(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the weight of each class that reaches each node."""
        return self.grown.decision_path(X).T @ _class_weights(y, weights)

    def errors(self, counts: np.ndarray) -> np.ndarray:
        """Return the weight that each node, as a leaf, would get wrong."""
        return np.where(self.counts[:, 1] > self.counts[:, 0], counts[:, 0], counts[:, 1])

    def prune(self, leaf_costs: np.ndarray) -> np.ndarray:
        """Find the subtree with the cheapest leaves; return the leaf that stands for each node."""
        children = np.column_stack(
            [self.grown.tree_.children_left, self.grown.tree_.children_right]
        ).tolist()
        costs, is_leaf = leaf_costs.tolist(), [True] * len(children)
        for node, (left, right) in reversed(list(enumerate(children))):  # Children follow parents.
            if left >= 0 and costs[left] + costs[right] < costs[node] - 1e-9:
                costs[node], is_leaf[node] = costs[left] + costs[right], False
        leaf_of = np.arange(len(children))
        for node, (left, right) in enumerate(children):
            if left >= 0 and is_leaf[leaf_of[node]]:
                leaf_of[left] = leaf_of[right] = leaf_of[node]
        return leaf_of


class PrunedTree(ClassifierMixin, BaseEstimator):
    """A decision tree pruned as C4.5 ("c45"), CART ("cart") or REPTree ("rep") does.

    The tree is kept as plain arrays, because scikit-learn's own is not safe to read from a file.
    """

    stored_attributes = ("children_", "features_", "thresholds_", "probabilities_", "classes_")

    def __init__(self, kind: str = "c45", random_state: Any = 0) -> None:
        self.kind = kind
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray) -> Self:
        """Grow and prune; leaves get Laplace-smoothed frequencies of all the data."""
        data = (X, y, sample_weight)
        # Dealing the classes in turn keeps the folds stratified.
        order = np.lexsort((check_random_state(self.random_state).random(len(y)), y))
        turn = np.argsort(order)
        if self.kind == "c45":
            tree = _Tree("entropy", *data)
            sizes, wrong = tree.counts.sum(axis=1), tree.errors(tree.counts)
            costs = sizes * beta.ppf(0.75, wrong + 1, sizes - wrong)  # Confidence factor 0.25.
        elif self.kind == "rep":
            tree = _Tree("entropy", *(part[turn % 3 != 0] for part in data))
            costs = tree.errors(tree.count(*(part[turn % 3 == 0] for part in data)))
        else:
            tree = _Tree("gini", *data)
            costs = tree.errors(tree.counts) + self._leaf_penalty(data, turn % min(5, len(y)))
        counts = tree.count(*data)[tree.prune(costs)] + 1
        nodes, self.classes_ = tree.grown.tree_, np.array([0, 1])
        self.children_ = np.column_stack([nodes.children_left, nodes.children_right])
        self.features_, self.thresholds_ = nodes.feature.copy(), nodes.threshold.copy()
        self.probabilities_ = counts / counts.sum(axis=1, keepdims=True)
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Return both classes' probabilities."""
        X, node_of = X.astype(np.float32), np.zeros(len(X), int)  # As the tree was grown.
        # Children follow their parents, and a leaf has -1 for both.
        while len(rows := np.flatnonzero(self.children_[node_of].min(axis=1) > node_of)):
            nodes = node_of[rows]
            goes_right = X[rows, self.features_[nodes]] > self.thresholds_[nodes]
            node_of[rows] = self.children_[nodes, goes_right.astype(int)]
        return self.probabilities_[node_of]

    @staticmethod
    def _leaf_penalty(data: tuple[np.ndarray, ...], fold_of: np.ndarray) -> float:
        """Choose CART's cost of a leaf by cross-validation; ties go to the smaller tree."""
        penalties = np.geomspace(data[2].sum() / 4, data[2].min() / 4, 16)
        errors = np.zeros(len(penalties))
        for fold in np.unique(fold_of):
            tree = _Tree("gini", *(part[fold_of != fold] for part in data))
            held_out = tree.errors(tree.count(*(part[fold_of == fold] for part in data)))
            for n, penalty in enumerate(penalties):
                leaf_of = tree.prune(tree.errors(tree.counts) + penalty)
                errors[n] += held_out[np.unique(leaf_of[tree.grown.tree_.children_left < 0])].sum()
        return float(penalties[errors.argmin()])
