"""Cosine, PLDA and i-vectors against their closed forms."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.frozen import FrozenEstimator
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

import sklearn_tdsv as tdsv
from sklearn_tdsv._gmm.ivector import em_step


def test_cosines_to_the_mean_direction(rng):
    takes, tests = rng.normal(size=(6, 9)) * rng.uniform(1, 99, (6, 1)), rng.normal(size=(5000, 9))
    scores = tdsv.CosineScorer().fit(takes, np.arange(6) // 3).transform(tests)
    np.testing.assert_allclose(
        scores, cosine_similarity(tests, normalize(takes).reshape(2, 3, 9).sum(axis=1)), atol=1e-12
    )


@pytest.fixture(scope="module")
def population():
    rng = np.random.default_rng(0)
    voice, noise = rng.normal(size=(2, 4, 4))
    speakers = np.repeat(np.arange(3000), rng.integers(1, 6, 3000))
    table = (
        5
        + (rng.normal(size=(3000, 4)) @ voice)[speakers]
        + rng.normal(size=(len(speakers), 4)) @ noise
    )
    scorer = tdsv.PLDAScorer(normalize_length=False, shrinkage=0, n_iter=50)
    return scorer.fit_background(table, speakers), voice.T @ voice, noise.T @ noise


def test_plda_recovers_the_covariances(population):
    scorer, between, within = population
    for found, true in ((scorer.between_, between), (scorer.within_, within)):
        assert np.linalg.norm(found - true) < 0.07 * np.linalg.norm(true)


@pytest.mark.parametrize("n_takes", [1, 3])
def test_plda_is_the_ratio_of_joint_gaussians(population, rng, n_takes):
    scorer, rows = population[0], 5 + rng.normal(size=(n_takes + 1, 4))

    def as_one_speaker(rows):
        covariance = np.kron(np.ones((len(rows),) * 2), scorer.between_) + np.kron(
            np.eye(len(rows)), scorer.within_
        )
        return multivariate_normal.logpdf((rows - scorer.mean_).ravel(), cov=covariance)

    expected = as_one_speaker(rows) - as_one_speaker(rows[1:]) - as_one_speaker(rows[:1])
    assert scorer.enroll(rows[1:], ["a"] * n_takes).score_trials(rows[:1], ["a"]) == pytest.approx(
        [expected]
    )


def test_plda_needs_repeats(rng):
    for speakers in (None, np.arange(9)):
        with pytest.raises(ValueError, match="PLDA needs the labels"):
            tdsv.PLDAScorer().fit_background(rng.normal(size=(9, 3)), speakers)


@pytest.mark.parametrize("scorer", [tdsv.CosineScorer(), tdsv.PLDAScorer()], ids=str)
def test_a_large_table_of_scores_has_those_of_the_single_trials(scorer):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(300, 8)).repeat(2, axis=0) + rng.normal(size=(600, 8))
    scores = scorer.fit(table, np.arange(600) // 2).transform(table[:400])
    claims = rng.integers(300, size=400)
    np.testing.assert_allclose(
        scores[np.arange(400), claims], scorer.score_trials(table[:400], claims), atol=1e-12
    )


def test_i_vectors_take_a_frozen_ubm(utterances):
    ubm = tdsv.UBMTransformer(4).fit(utterances[:40])
    given = tdsv.IVectorTransformer(3, FrozenEstimator(ubm)).fit_transform(utterances[:40])
    after = tdsv.IVectorTransformer(3).fit_transform(ubm.transform(utterances[:40]))
    np.testing.assert_allclose(given, after)


def test_an_i_vector_is_the_posterior_mean_of_the_frames_model(utterances):
    ubm = tdsv.UBMTransformer(4).fit(utterances[:40])
    extractor = tdsv.IVectorTransformer(3).fit(ubm.transform(utterances[:40]))
    frames, precision, linear = utterances[50].frames, np.eye(3), np.zeros(3)
    parts = list(zip(ubm.weights_, ubm.means_, ubm.covariances_, strict=True))
    posteriors = np.array(
        [weight * multivariate_normal.pdf(frames, *own) for weight, *own in parts]
    )
    for shares, (_, mean, variances), loading in zip(
        posteriors / posteriors.sum(axis=0), parts, extractor.loadings_, strict=True
    ):
        precision += shares.sum() * loading.T @ loading
        linear += loading.T @ (shares @ (frames - mean) / np.sqrt(variances))
    np.testing.assert_allclose(
        extractor.transform([utterances[50]])[0], np.linalg.solve(precision, linear), atol=1e-3
    )


def test_em_finds_the_subspace_that_made_the_statistics(rng):
    true, counts = rng.normal(size=(5, 4, 2)), rng.uniform(1, 30, (2000, 5))
    sums = counts[:, :, None] * (true @ rng.normal(size=(2, 2000))).transpose(2, 0, 1)
    sums = (sums + np.sqrt(counts)[:, :, None] * rng.normal(size=sums.shape)).reshape(2000, -1)
    found = rng.normal(0, 0.1, true.shape)
    for _ in range(15):
        found = em_step(found, counts, sums)
    ours, expected = (own.reshape(-1, 2) @ own.reshape(-1, 2).T for own in (found, true))
    assert np.linalg.norm(ours - expected) < 0.1 * np.linalg.norm(expected)


def test_i_vectors_and_plda_as_a_verifier(takes_of, tmp_path):
    others = tdsv.datasets.make_passphrases(36, 2, 3, random_state=0)
    engine = make_pipeline(
        tdsv.CepstralFeatures(),
        tdsv.UBMTransformer(16),
        tdsv.IVectorTransformer(20),
        tdsv.PLDAScorer(),
    )
    verifier = tdsv.PassphraseVerifier(engine=engine).fit(
        others.audio[72:], others.speakers[72:], others.phrases[72:]
    )
    verifier.enroll("alice", takes_of(0)[:3]).save(tmp_path / "voices.tdsv")
    trials = [takes_of(who)[3] for who in range(12)], ["alice"] * 12
    scores = verifier.score_trials(*trials)
    assert scores.argmax() == 0
    np.testing.assert_allclose(
        tdsv.PassphraseVerifier.load(tmp_path / "voices.tdsv").score_trials(*trials), scores
    )
