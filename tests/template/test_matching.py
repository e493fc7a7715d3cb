"""The matching kernel against naive formulas."""

from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neural_network import MLPRegressor

from sklearn_tdsv._base.batches import unit_rows
from sklearn_tdsv._template import kernels, measures, network
from sklearn_tdsv._template.copies import overlap
from sklearn_tdsv._template.kernels import FLOOR, PENALTY, agreement, coverage

seeds = st.integers(0, 2**31)


def naive_warp(similarity, row_weights, column_weights, penalty):
    best = np.full(np.add(similarity.shape, 1), -np.inf)
    best[0, 0] = 0
    for (i, j), value in np.ndenumerate(similarity):
        best[i + 1, j + 1] = max(
            best[i, j] + (row_weights[i] + column_weights[j]) * value,
            best[i, j + 1] + row_weights[i] * (value - penalty),
            best[i + 1, j] + column_weights[j] * (value - penalty),
        )
    return best[-1, -1] / (row_weights.sum() + column_weights.sum())


def random_speech(rng, n_frames):
    voice, phrase = (rng.normal(0, 0.2, (n_frames, width)).astype("f4") for width in (7, 5))
    common, other_common, weights = rng.uniform(0.05, 1, (3, n_frames)).astype("f4")
    return voice, common / 3, phrase, other_common / 3, weights


def naive_similarity(first, second):
    return first[0] @ second[0].T - (first[1][:, None] + second[1]) / 2


def naive_score(first, second, row_weights, column_weights):
    table = np.maximum(naive_similarity(first, second), FLOOR)
    return naive_warp(table, row_weights, column_weights, PENALTY)


@given(seeds, st.integers(1, 20), st.lists(st.integers(1, 20), min_size=1, max_size=3))
def test_measures(seed, n_test, take_lengths):
    rng, offsets = np.random.default_rng(seed), np.cumsum([0, *take_lengths])
    test, model = random_speech(rng, n_test), random_speech(rng, offsets[-1])
    backward = random_speech(rng, n_test)[2:]
    covered, pairs = np.empty((1, 5)), np.empty((1, len(take_lengths), len(measures.PAIR_MEASURES)))
    measures.measure(test, backward, np.array([[0, n_test]]), model, offsets, covered, pairs)
    nearest = naive_similarity(test, model).max(axis=1)
    np.testing.assert_allclose(
        [covered[0, 0], coverage(*test[:2], test[4], *model[:2]), covered[0, 2]],
        [np.average(nearest, weights=test[4])] * 2
        + [np.log(np.average(np.exp(12 * nearest), weights=test[4])) / 12],
        atol=1e-5,
    )
    takes = [[part[a:b] for part in model] for a, b in pairwise(offsets)]
    for take, row in zip(takes, pairs[0], strict=True):
        found = dict(zip(measures.PAIR_MEASURES, row, strict=True))
        expected = {
            "take_covered": np.average(naive_similarity(test, take).max(axis=0), weights=take[4]),
            "voice_warp": naive_score(test, take, test[4], take[4]),
            "phrase_warp": naive_score(test[2:], take[2:], test[4], take[4]),
            "backward_warp": naive_score(backward, take[2:], backward[2], take[4]),
        }
        assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-5)
    if len(takes) > 1:
        scores = [naive_score(a, b, a[4], b[4]) for a, b in combinations(takes, 2)]
        assert agreement(*model[:2], model[4], offsets) == pytest.approx(np.mean(scores), abs=1e-5)


def test_one_wrong_word_shows_in_the_worst_stretch_and_hardly_in_the_mean(rng):
    vectors = np.linalg.qr(rng.normal(size=(100, 100)))[0].astype("f4")
    zeros, ones, changed = np.zeros(80, "f4"), np.ones(80, "f4"), vectors[:80].copy()
    changed[30:44] = vectors[80:94]
    take, test = ((own, zeros, own, zeros, ones) for own in (vectors[:80].copy(), changed))
    pairs, spans = np.empty((1, 1, len(measures.PAIR_MEASURES))), np.array([[0, 80]])
    measures.measure(test, test[2:], spans, take, spans[0], np.empty((1, 5)), pairs)
    found = dict(zip(measures.PAIR_MEASURES, pairs[0, 0], strict=True))
    assert found["phrase_warp"] == pytest.approx(66 / 80, abs=1e-4)
    assert found["phrase_worst_word"] == pytest.approx(0, abs=1e-4)


@given(seeds, st.integers(1, 30), st.floats(0.1, 12))
def test_worst_stretch(seed, length, needed):
    values, weights = np.random.default_rng(seed).uniform(0.05, 1, (2, length)).astype("f4")
    runs = [
        slice(a, b)
        for a, b in combinations(range(length + 1), 2)
        if weights[a:b].sum(dtype=float) >= needed > weights[a + 1 : b].sum(dtype=float)
    ]
    expected = min(np.average(values[run], weights=weights[run]) for run in runs or [slice(None)])
    assert measures.worst_stretch(values, weights, needed) == pytest.approx(expected, abs=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_network_agrees_with_scikit_learn_and_knows_its_range(rng):
    X = rng.uniform(-1, 1, (50, 4))
    peer = MLPRegressor(hidden_layer_sizes=(6,), max_iter=5, random_state=0).fit(X, X[:, 0])
    arrays = {"low": -np.ones(4), "high": np.ones(4), "hidden": peer.coefs_[0].T}
    arrays |= {
        "biases": peer.intercepts_[0],
        "output": peer.coefs_[1][:, 0],
        "offset": peer.intercepts_[1],
    }
    X[0, 2] = 2
    found, strangeness = network.predict(
        {name: own.astype("f4", "C") for name, own in arrays.items()}, X
    )
    np.testing.assert_allclose(found, peer.predict(X.clip(-1, 1)), atol=1e-5)
    np.testing.assert_allclose(strangeness, np.eye(50)[0] / 2, atol=1e-6)


@given(
    seed=st.integers(0, 999),
    n_rows=st.integers(1, 9),
    n_columns=st.integers(1, 6),
    cut=st.integers(0, 9),
)
def test_a_subsequence_path_is_the_best_whole_path_from_any_row(seed, n_rows, n_columns, cut):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(n_rows, n_columns)).astype("f4")
    rows, columns = (rng.uniform(0.1, 1, own).astype("f4") for own in table.shape)
    steps, ends = np.empty(table.shape, "u1"), np.empty(n_rows, "f4")
    totals = np.full(n_columns + 1, kernels.UNREACHABLE, "f4")
    for part in (slice(cut), slice(cut, None)):  # In two calls, as a stream arrives.
        kernels.advance(
            table[part], rows[part], columns, -0.5, 0.1, steps[part], totals, 0.0, ends[part]
        )

    def summed(part):
        mean = kernels.warp(table[part], rows[part], columns, -0.5, 0.1, steps[part])
        return mean * (rows[part].sum() + columns.sum())

    expected = [
        max(summed(slice(first, last + 1)) for first in range(last + 1)) for last in range(n_rows)
    ]
    np.testing.assert_allclose(ends, expected, atol=1e-4)


def test_the_overlap_of_a_test_and_a_take_follows_its_formulas(rng):
    take, test = (unit_rows(rng.normal(size=(n, 30)).astype("f4")) for n in (40, 25))
    test[10:16] = take[20:26]
    take_weights, weights = (rng.random(len(own), "f4") for own in (take, test))
    cosines = test @ take.T
    found = overlap(test, weights, take, take_weights)
    rises = [np.mean(weights[at : at + 4] - take_weights[at + 10 : at + 14]) for at in (10, 11, 12)]
    assert found.run == pytest.approx(1) and np.isclose(found.rise, rises, atol=1e-6).any()
    there, back = cosines.max(axis=1), cosines.max(axis=0)
    expected = [
        there[weights > 0.75].max(),
        back[take_weights > 0.75].min(),
        np.average(there, weights=weights**4),
        np.average(back, weights=take_weights**4),
    ]
    np.testing.assert_allclose(found[2:], expected, rtol=1e-5)
