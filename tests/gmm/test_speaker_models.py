import copy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from scipy.stats import norm
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from sklearn_tdsv import (
    MAPSpeakerModel,
    SCHMMPassphraseScorer,
    ScoreNormalizer,
    UBMTransformer,
    Utterance,
)
from sklearn_tdsv._gmm.hmm import viterbi

both = pytest.mark.parametrize("kind", [MAPSpeakerModel, SCHMMPassphraseScorer])


def log_gaussians(frames, means, variances):
    return norm.logpdf(np.asarray(frames)[:, None], means, np.sqrt(variances)).sum(axis=2)


def log_joint(frames, weights, means, variances):
    return np.log(weights) + log_gaussians(frames, means, variances)


@pytest.mark.parametrize("everything", [False, True])
def test_map_adaptation_and_scores_follow_the_formulas(ubm, utterances, everything):
    frames, test = utterances[0].frames, utterances[1]
    prior = weights, means, variances = ubm.weights_, ubm.means_, ubm.covariances_
    posteriors = softmax(log_joint(frames, *prior), axis=1)
    counts = posteriors.sum(axis=0)[:, None]
    alpha = counts / (counts + 14)
    means = alpha * (posteriors.T @ frames) / counts + (1 - alpha) * means
    if everything:
        variances = (
            alpha * (posteriors.T @ frames**2) / counts
            + (1 - alpha) * (variances + ubm.means_**2)
            - means**2
        )
        weights = (alpha * counts / len(frames)).ravel() + (1 - alpha.ravel()) * weights
        weights /= weights.sum()
    model = MAPSpeakerModel(
        ubm, adapt_weights=everything, adapt_variances=everything, n_top=None
    ).enroll([frames], ["a"])
    for ours, expected in zip(
        (model.weights_, model.means_, model.covariances_), (weights, means, variances), strict=True
    ):
        np.testing.assert_allclose(ours[0], expected, atol=1e-3)

    speaker, background = log_joint(test, weights, means, variances), log_joint(test, *prior)
    for n_top in (None, 3):
        top = np.argsort(-background)[:, :n_top]
        own, other = (
            logsumexp(np.take_along_axis(table, top, axis=1), axis=1)
            for table in (speaker, background)
        )
        assert model.set_params(n_top=n_top).transform([test])[0, 0] == pytest.approx(
            (own - other).mean(), abs=1e-3
        )


@pytest.mark.parametrize("constrained", [False, True])
def test_schmm_follows_equations_1_to_5(ubm, utterances, constrained):
    take, test = utterances[:2]
    scorer = SCHMMPassphraseScorer(8, 0.3, ubm, constrained=constrained, n_top=None).enroll(
        [take], ["a"]
    )
    weights, (state_weights,) = scorer.weights_[0], scorer.state_weights_
    on_take, on_test = (
        log_gaussians(own, scorer.means_[0], scorer.covariances_[0]) for own in (take, test)
    )

    # Converged: the weights are Eq. 1 and 2 on the very segments that they decode.
    trained, tested = scorer.align([take, test], ["a", "a"])
    posteriors = softmax(np.log(weights) + on_take, axis=1)
    for state, ours in enumerate(state_weights):
        counts = posteriors[trained.states == state].sum(axis=0)
        alpha = counts / (counts + 14)
        expected = alpha * counts / np.sum(trained.states == state) + (1 - alpha) * weights
        np.testing.assert_allclose(ours, expected / expected.sum(), atol=1e-3)

    gmm = logsumexp(np.log(weights) + on_test, axis=1).mean()
    hmm = logsumexp(np.log(state_weights[tested.states]) + on_test, axis=1).mean()
    background = ubm.score([test])
    np.testing.assert_allclose(
        scorer.score_parts([test])[0, 0], [gmm - background, hmm - background], atol=1e-3
    )
    assert scorer.transform([test])[0, 0] == pytest.approx(
        0.3 * hmm + 0.7 * gmm - background, abs=1e-3
    )
    assert (tested.states[0], tested.states[-1]) == (0, len(state_weights) - 1)
    if constrained:
        for alignment, utterance in ((trained, take), (tested, test)):
            entered = np.searchsorted(alignment.states, alignment.state_cuts[1:-1])
            assert tuple(entered) == utterance.sync_points


def test_wrong_sync_points_lower_the_score_and_another_number_is_decoded_freely(ubm, utterances):
    scorer = SCHMMPassphraseScorer(hmm_weight=1, ubm=ubm).enroll(utterances[:1], ["a"])
    frames = utterances[1].frames
    right, wrong, other, none = scorer.transform(
        [utterances[1], Utterance(frames, [3, 6]), Utterance(frames, [40]), frames]
    )[:, 0]
    assert wrong < right - 0.1 < none == other
    free = viterbi(scorer.align([frames], ["a"])[0].log_emissions)[0]
    assert none == pytest.approx(scorer.score_parts([frames])[0, 0, 0] + free, abs=1e-3)


def test_half_a_phrase_or_its_reverse_scores_lower(ubm, utterances):
    scorer = SCHMMPassphraseScorer(ubm=ubm).enroll(utterances[:3], ["a"] * 3)
    frames = utterances[3].frames
    gmm, hmm = scorer.score_parts([frames, frames[: len(frames) // 2], frames[::-1]])[:, 0].T
    whole, half, reverse = hmm - gmm
    assert whole > max(half, reverse) + 0.1


def test_thin_states_are_removed_and_states_never_outnumber_frames(ubm, utterances):
    take = utterances[0].frames
    scorer = SCHMMPassphraseScorer(40, ubm=ubm, min_state_frames=6, n_top=None).enroll(
        [take], ["a"]
    )
    assert 5 < scorer.n_states_[0] <= len(take) // 6
    assert np.bincount(scorer.align([take], ["a"])[0].states).min() >= 6
    assert SCHMMPassphraseScorer(ubm=ubm, min_state_frames=0).enroll(
        [take, take[:4]], ["a", "a"]
    ).n_states_ == [4]


def test_free_speech_trains_only_the_gmm(ubm, utterances):
    take, free = utterances[0], Utterance(utterances[30].frames[:3], free_speech=True)
    scorer = SCHMMPassphraseScorer(ubm=ubm).enroll([take, free], ["a", "a"])
    np.testing.assert_array_equal(
        scorer.means_, MAPSpeakerModel(ubm).enroll([take, free], ["a", "a"]).means_
    )
    assert scorer.n_states_ > 3
    with pytest.raises(ValueError, match="'b' has only free speech"):
        scorer.enroll([free], ["b"])
    with pytest.raises(ValueError, match="'b' have unequal numbers of sync points"):
        scorer.enroll([take, take.frames], ["b", "b"])
    assert scorer.classes_.tolist() == ["a"]


@st.composite
def odd_utterances(draw):
    n_frames, scale = draw(st.integers(1, 40)), draw(st.sampled_from([0, 1, 30, 1e6]))
    frames = np.random.default_rng(draw(st.integers(0, 99))).normal(size=(n_frames, 57)) * scale
    return Utterance(frames, sorted(draw(st.lists(st.integers(0, n_frames), max_size=3))))


@given(
    take=odd_utterances(),
    test=odd_utterances(),
    n_states=st.integers(4, 40),
    variances=st.booleans(),
)
def test_every_trial_gets_a_finite_score(ubm, take, test, n_states, variances):
    scorer = SCHMMPassphraseScorer(n_states, 0.5, ubm, adapt_variances=variances).enroll(
        [take], [0]
    )
    assert np.isfinite(scorer.score_parts([test, take])).all()


@both
def test_a_score_depends_on_nothing_but_its_trial(kind, ubm, voices, utterances):
    everyone = kind(ubm=ubm, n_jobs=2).fit(utterances, voices.speakers)
    scores = everyone.transform(utterances)
    alone = kind(ubm=ubm, n_jobs=1).enroll(utterances[10:20], voices.speakers[10:20])
    assert alone.transform([utterances[77]])[0, 0] == scores[77, 1]
    listed = everyone.score_trials(utterances, voices.speakers[[50, 0, 50]], utterances=[9, 3, 3])
    np.testing.assert_array_equal(listed, scores[[9, 3, 3], [5, 0, 5]])
    in_pipeline = make_pipeline(ubm, kind()).fit(utterances, voices.speakers)
    np.testing.assert_array_equal(in_pipeline.transform(utterances), scores)


@both
def test_enroll_adds_and_replaces_and_leaves_the_rest(kind, ubm, utterances):
    model = kind(ubm=ubm).enroll([utterances[0]], ["m"])
    before = model.transform(utterances[:4])
    for label, at in (("z", 10), ("a-longer-name", 20), ("z", 30), ("b", 40)):
        model.enroll([utterances[at]], [label])
    assert model.classes_.tolist() == ["a-longer-name", "b", "m", "z"]
    after = model.transform(utterances[:4])
    np.testing.assert_array_equal(after[:, [2]], before)
    np.testing.assert_array_equal(
        after[:, [3]], kind(ubm=ubm).enroll([utterances[30]], ["z"]).transform(utterances[:4])
    )
    with pytest.raises(ValueError, match="No model is enrolled as 'nobody'"):
        model.score_trials(utterances[:1], ["nobody"])
    with pytest.raises(ValueError, match="positions in X"):
        model.score_trials(utterances[:1], ["m"], utterances=[1])


@both
def test_one_model_is_no_classifier(kind, ubm, utterances):
    with pytest.raises(ValueError, match=r"enroll.*score_trials.*PassphraseVerifier"):
        kind(ubm=ubm).fit(utterances[:2], ["a", "a"])
    with pytest.raises(ValueError, match=r"enroll.*score_trials.*PassphraseVerifier"):
        kind(ubm=ubm).enroll(utterances[:2], ["a", "a"]).predict(utterances[:1])


def test_the_ubm_comes_one_way(ubm, utterances):
    X, y = utterances[:2], ["a", "b"]
    container = ubm.transform(X)
    with pytest.raises(ValueError, match="given twice"):
        MAPSpeakerModel(ubm).fit(container, y)
    for unusable in (None, ubm.estimator):
        with pytest.raises(ValueError, match="never trains a UBM"):
            MAPSpeakerModel(unusable).enroll(X, y)
    model = MAPSpeakerModel().enroll(container, y)
    np.testing.assert_array_equal(model.transform(copy.deepcopy(container)), model.transform(X))
    with pytest.raises(ValueError, match="another UBM"):
        model.transform(UBMTransformer(32).fit_transform(X))
    with pytest.raises(ValueError, match="has 57 features, and the UBM 3"):
        MAPSpeakerModel(FrozenEstimator(UBMTransformer(2).fit(X[0].frames[:, :3]))).enroll(X, y)


@pytest.mark.parametrize("method", ["z", "t", "s", "as"])
def test_score_normalisation_follows_its_formula(method, ubm, utterances):
    cohort, takes, tests, base = (
        utterances[60:100],
        utterances[0:20:10],
        utterances[1:30:10],
        MAPSpeakerModel(ubm),
    )
    models = clone(base).fit(takes, ["a", "b"])
    raw = models.transform(tests)
    by_model, by_test = (
        models.transform(cohort).T,
        clone(base).fit(cohort, range(40)).transform(tests),
    )
    if method == "as":
        by_model, by_test = np.sort(by_model)[:, -10:], np.sort(by_test)[:, -10:]
    z = (raw - by_model.mean(axis=1)) / by_model.std(axis=1)
    t = (raw - by_test.mean(axis=1, keepdims=True)) / by_test.std(axis=1, keepdims=True)
    expected = {"z": z, "t": t}.get(method, (z + t) / 2)
    direct = ScoreNormalizer(base, cohort, method, n_top=10)
    piped = make_pipeline(
        ubm, ScoreNormalizer(MAPSpeakerModel(), ubm.transform(cohort), method, n_top=10)
    )
    for normalizer in (direct, piped):
        np.testing.assert_allclose(
            clone(normalizer).fit(takes, ["a", "b"]).transform(tests), expected
        )


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_a_missing_label_is_named(ubm, utterances, missing):
    with pytest.raises(ValueError, match="no label for utterance 1"):
        MAPSpeakerModel(ubm).fit(utterances[:3], ["a", missing, "b"])


def test_hilam_states_are_mixtures_with_their_own_means(ubm, utterances):
    take, test = utterances[0], utterances[1]
    scorer = SCHMMPassphraseScorer(5, ubm=ubm, constrained=False, n_top=None)
    states = scorer.enroll([take], ["a"]).align([take], ["a"])[0].states
    hilam = clone(scorer).set_params(adapt_state_means=True).enroll([take], ["a"])
    weights, means, variances = hilam.weights_[0], hilam.means_[0], hilam.covariances_[0]
    posteriors = softmax(log_joint(take.frames, weights, means, variances), axis=1)
    emissions = []
    for state, own_weights in enumerate(hilam.state_weights_[0]):
        shares, frames = posteriors[states == state], take.frames[states == state]
        own_means = (shares.T @ frames + 14 * means) / (shares.sum(axis=0)[:, None] + 14)
        emissions.append(logsumexp(log_joint(test, own_weights, own_means, variances), axis=1))
    background = logsumexp(log_joint(test, ubm.weights_, ubm.means_, ubm.covariances_), axis=1)
    score, path = viterbi(np.transpose(emissions - background))
    assert hilam.score_parts([test], ["a"])[0, 1] == pytest.approx(score, abs=2e-3)
    assert score != pytest.approx(scorer.score_parts([test], ["a"])[0, 1], abs=0.05)
    np.testing.assert_array_equal(hilam.align([test], ["a"])[0].states, path.states)
