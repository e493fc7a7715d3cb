"""Kernels against naive formulas."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from sklearn_tdsv._base import elementary
from sklearn_tdsv._gmm.hmm import viterbi
from sklearn_tdsv._gmm.lanes import load, store
from sklearn_tdsv._gmm.mixture import Mixture

seeds = st.integers(0, 2**31)


def test_exp_and_log_are_as_exact_as_float32(rng):
    exp, log = njit(lambda x: elementary.exp(x)), njit(lambda x: elementary.log(x))
    values = rng.uniform(-59, 20, 2000).astype("f4")
    np.testing.assert_allclose([exp(x) for x in values], np.exp(values.astype(float)), rtol=1e-5)
    np.testing.assert_allclose([log(x) for x in np.exp(values)], values, atol=1e-5)
    assert exp(np.float32(-1e30)) == 0


def test_bounds_checking_covers_vector_loads():
    move = njit(boundscheck=True)(lambda array, start: store(array, 0, load(array, start)))
    move(values := np.arange(20, dtype="f4"), 4)
    assert values[:16].tolist() == list(range(4, 20))
    with pytest.raises(IndexError):
        move(values, 5)


@given(seeds, st.integers(1, 600), st.integers(1, 70), st.integers(1, 70))
def test_e_step_and_top_components(seed, n_frames, n_components, n_features):
    rng = np.random.default_rng(seed)
    shape = (n_components, n_features)
    mixture = Mixture(
        rng.dirichlet(np.full(n_components, 5)),
        rng.normal(5, 0.5, shape),
        rng.uniform(0.5, 2, shape),
    )
    frames = rng.normal(5, size=(n_frames, n_features)).astype("f4")
    densities = np.log(mixture.weights) + norm.logpdf(
        frames[:, None], mixture.means, mixture.variances**0.5
    ).sum(axis=2)
    posteriors, centred = softmax(densities, axis=1), frames - mixture.centre

    found = mixture.statistics(frames)
    np.testing.assert_allclose(found.counts, posteriors.sum(axis=0), atol=2e-3)
    np.testing.assert_allclose(found.sums, posteriors.T @ centred, atol=3e-3)
    np.testing.assert_allclose(found.squares, posteriors.T @ centred**2, atol=1e-2)
    assert found.log_likelihood == pytest.approx(logsumexp(densities, axis=1).sum(), rel=1e-5)

    n_top = min(5, n_components)
    components, log_posteriors = (
        np.empty((n_frames, n_top), "i4"),
        np.empty((n_frames, n_top), "f4"),
    )
    mixture.fill_top(frames, components, log_posteriors)
    chosen = np.take_along_axis(densities, components, axis=1)
    np.testing.assert_allclose(chosen, -np.sort(-densities)[:, :n_top], atol=2e-3)
    np.testing.assert_allclose(np.exp(log_posteriors), softmax(chosen, axis=1), atol=1e-3)


def all_paths(n_frames, n_states):
    for steps in combinations(range(1, n_frames), n_states - 1):
        yield np.searchsorted(steps, np.arange(n_frames), side="right")


@given(seeds, st.lists(st.tuples(st.integers(1, 3), st.integers(0, 2)), min_size=1, max_size=3))
def test_viterbi_against_enumeration(seed, segments):
    state_cuts = np.cumsum([0, *(states for states, _ in segments)])
    frame_cuts = np.cumsum([0, *(states + spare for states, spare in segments)])
    emissions = (
        np.random.default_rng(seed).normal(size=(frame_cuts[-1], state_cuts[-1])).astype("f4")
    )
    paths = list(all_paths(*emissions.shape))
    # An S transition is taken exactly at its sync point.
    allowed = [
        path
        for path in paths
        if all(
            path[f - 1] == s - 1 and path[f] == s
            for f, s in zip(frame_cuts[1:-1], state_cuts[1:-1], strict=True)
        )
    ]
    for candidates, cuts in ((paths, ()), (allowed, (frame_cuts, state_cuts))):
        means = [emissions[np.arange(len(path)), path].mean() for path in candidates]
        score, alignment = viterbi(emissions, *cuts)
        assert score == pytest.approx(max(means), abs=1e-5)
        np.testing.assert_array_equal(alignment.states, candidates[np.argmax(means)])


@given(seeds, st.integers(1, 90), st.integers(1, 70))
def test_viterbi_visits_every_state_whatever_the_sizes(seed, n_frames, n_states):
    emissions = np.random.default_rng(seed).normal(size=(n_frames, n_states)).astype("f4")
    stretched = np.repeat(emissions, -(-n_states // n_frames), axis=0)
    best = np.r_[stretched[0, 0], np.full(n_states - 1, -np.inf)]
    for row in stretched[1:]:
        best = np.maximum(best, np.r_[-np.inf, best[:-1]]) + row
    assert viterbi(emissions)[0] == pytest.approx(best[-1] / len(stretched), abs=1e-5)
