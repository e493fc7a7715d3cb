"""The matching kernel against naive formulas."""

from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sklearn_tdsv._template.kernels import match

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


@given(
    seeds,
    st.integers(1, 20),
    st.lists(st.integers(1, 20), min_size=1, max_size=3),
    st.sampled_from([0, 3, 600]),
)
def test_template_match(seed, n_test, take_lengths, n_free):
    rng, offsets = np.random.default_rng(seed), np.cumsum([0, *take_lengths])
    test, model = (
        (rng.normal(0, 0.3, (n, 7)).astype("f4"), *rng.uniform(0.05, 1, (2, n)).astype("f4"))
        for n in (n_test, offsets[-1] + n_free)
    )
    out = np.empty((1, 2 + 2 * len(take_lengths)))
    match(*test, np.array([[0, n_test]]), *model, offsets, -0.6, 0.02, out)
    similarity = test[0] @ model[0].T - (test[1][:, None] + model[1]) / 2
    takes = [(similarity[:, a:b], model[2][a:b]) for a, b in pairwise(offsets)]
    expected = [
        np.average(similarity.max(axis=1), weights=test[2]),
        np.mean([np.average(table.max(axis=0), weights=weights) for table, weights in takes]),
        *(naive_warp(np.maximum(table, -0.6), test[2], weights, 0.02) for table, weights in takes),
    ]
    np.testing.assert_allclose(out[0, : len(expected)], expected, atol=1e-5)
    assert (out[0, len(expected) :] >= similarity.min() - 1e-5).all()
    assert (out[0, len(expected) :] <= similarity.max() + 1e-5).all()
