from collections import Counter
from functools import partial

import numpy as np
import pytest
import soundfile
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import Pipeline, make_pipeline

import sklearn_tdsv as tdsv
from sklearn_tdsv import (
    CepstralFeatures,
    MAPSpeakerModel,
    SCHMMPassphraseScorer,
    Trial,
    TrialScorer,
    UBMTransformer,
    make_trials,
    metrics,
)


@pytest.fixture(scope="module")
def made(voices, utterances):
    return make_trials(utterances, voices.speakers, voices.phrases, return_kinds=True)


@pytest.fixture
def calls(monkeypatch):
    """Count the models trained, the claims scored and the recordings read."""
    counts = Counter()

    def spy(owner, name, size):
        original = getattr(owner, name)

        def counting(self, *arguments):
            counts[name] += size(*arguments)
            return original(self, *arguments)

        monkeypatch.setattr(owner, name, counting)

    spy(MAPSpeakerModel, "make_models", lambda data, positions: len(positions))
    spy(MAPSpeakerModel, "score_claims", lambda data, models, utterance_of, model_of: len(model_of))
    spy(tdsv.CepstralFeatures, "_utterance", lambda front_end, recording: 1)
    return counts


def test_kinds_are_right_and_no_speaker_is_on_both_sides(made, voices, utterances):
    trials, is_target, groups, kinds = made
    label = {
        id(own): pair
        for own, *pair in zip(utterances, voices.speakers, voices.phrases, strict=True)
    }
    names = {
        (True, True): "target",
        (True, False): "wrong_phrase",
        (False, True): "impostor_known",
        (False, False): "impostor_unknown",
    }
    for trial, kind in zip(trials, kinds, strict=True):
        take, free = trial.enrollment
        assert kind == names[tuple(np.equal(label[id(take)], label[id(trial.test)]))]
        assert trial.test is not take and trial.free_test is not free
        assert label[id(trial.free_test)] == [label[id(trial.test)][0], ""]
    assert set(kinds) == set(names.values())
    np.testing.assert_array_equal(is_target, kinds == "target")
    for sides in GroupKFold(3).split(trials, is_target, groups):
        train, test = (
            {
                label[id(own)][0]
                for t in trials[side]
                for own in (*t.enrollment, t.test, t.free_test)
            }
            for side in sides
        )
        assert (len(train), len(test), train & test) == (8, 4, set())


def test_the_cap_on_impostors_is_seeded_and_keeps_the_rest(made, voices, utterances):
    first, second = (
        make_trials(
            utterances, voices.speakers, voices.phrases, max_impostor_trials=100, return_kinds=True
        )
        for _ in range(2)
    )
    counts = Counter(first[3])
    assert counts["impostor_known"] + counts["impostor_unknown"] == 100
    assert counts["target"] == made[1].sum() == counts["wrong_phrase"]
    assert [trial.test for trial in first[0]] == [trial.test for trial in second[0]]
    assert len({(trial.enrollment[0], trial.test) for trial in first[0]}) == len(first[0])


def test_impossible_requests_are_explained(voices, utterances):
    with pytest.raises(ValueError, match="n_groups=7 needs 14 speakers"):
        make_trials(utterances, voices.speakers, voices.phrases, n_groups=7)
    with pytest.raises(ValueError, match="n_enroll=4"):
        make_trials(utterances, voices.speakers, voices.phrases, n_enroll=4)
    with pytest.raises(ValueError, match=r"pass \[x\]"):
        Trial("one.wav", "two.wav")


@pytest.mark.parametrize("speech", ["all", "passphrase", "free"])
def test_speech_selects_what_is_enrolled_and_tested(made, ubm, speech):
    trial = made[0][5]
    enrolled = {
        "all": trial.enrollment,
        "passphrase": trial.enrollment[:1],
        "free": trial.enrollment[1:],
    }[speech]
    model = MAPSpeakerModel(ubm).enroll(enrolled, [0] * len(enrolled))
    expected = model.transform([trial.free_test if speech == "free" else trial.test])
    assert TrialScorer(MAPSpeakerModel(ubm), speech).fit_transform(made[0])[5] == expected


def test_each_model_and_recording_is_worked_on_once(voices, front_end, ubm, made, calls):
    trials = make_trials(voices.audio, voices.speakers, voices.phrases)[0]
    scores = TrialScorer(
        make_pipeline(FrozenEstimator(front_end), ubm, SCHMMPassphraseScorer())
    ).fit_transform(trials)
    assert calls == {"make_models": 24, "score_claims": len(trials), "_utterance": 12 * 9}
    np.testing.assert_array_equal(
        scores, TrialScorer(SCHMMPassphraseScorer(ubm=ubm)).fit_transform(made[0])
    )


@pytest.mark.parametrize("frozen", [True, False])
def test_with_memory_a_new_lambda_or_cluster_count_costs_nothing(
    made, ubm, tmp_path, calls, frozen
):
    trials, is_target, groups, _ = made

    def search(memory, weights, clusters):
        model = SCHMMPassphraseScorer(ubm=ubm if frozen else tdsv.UBMTransformer(4))
        system = Pipeline(
            [("td", TrialScorer(model, memory=memory)), ("fusion", tdsv.ClusteredScoreFusion())]
        )
        grid = {"td__estimator__hmm_weight": weights, "fusion__n_clusters": clusters}
        found = GridSearchCV(
            system, grid, cv=GroupKFold(3), scoring=tdsv.neg_min_dcf_scorer, error_score="raise"
        )
        return found.fit(trials, is_target, groups=groups).decision_function(trials)

    search(tmp_path, [1.0], [1])
    assert calls["make_models"] and calls["score_claims"]
    calls.clear()
    cached = search(tmp_path, [0.2, 0.4], [2])
    assert not calls
    np.testing.assert_array_equal(cached, search(None, [0.2, 0.4], [2]))


def test_the_cache_follows_content_and_settings_not_paths(takes_of, front_end, ubm, tmp_path):
    pipeline = make_pipeline(FrozenEstimator(front_end), SCHMMPassphraseScorer(ubm=ubm))
    scorer, attempt, scores = TrialScorer(pipeline, memory=tmp_path), tmp_path / "attempt.wav", []
    for speaker, n_states in ((0, 20), (1, 20), (1, 5)):
        soundfile.write(attempt, *takes_of(speaker)[1].source)
        pipeline[-1].n_states = n_states
        scores.append(scorer.fit_transform([Trial(takes_of(0)[:1], attempt)])[0, 0])
    assert scores[0] > scores[1] != scores[2]


def test_a_fitted_but_unfrozen_ubm_is_refused(made, ubm):
    for estimator in (
        MAPSpeakerModel(ubm.estimator),
        make_pipeline(ubm.estimator, MAPSpeakerModel()),
    ):
        for use in (clone, lambda scorer: scorer.fit(made[0])):
            with pytest.raises(ValueError, match="FrozenEstimator"):
                use(TrialScorer(estimator))


def test_the_default_system_and_normalisation_score_trials(voices, verifier, made, ubm, utterances):
    trials, is_target, _ = make_trials(voices.audio, voices.speakers, voices.phrases)
    default = TrialScorer(
        make_pipeline(FrozenEstimator(verifier.front_end_), tdsv.TemplateScorer())
    )
    assert tdsv.metrics.eer(is_target, default.fit_transform(trials)[:, 0]) < 0.03
    normalised = make_pipeline(
        TrialScorer(tdsv.ScoreNormalizer(SCHMMPassphraseScorer(ubm=ubm), utterances[::10], "s")),
        tdsv.LLRCalibrator(),
    )
    assert tdsv.metrics.cllr(made[1], normalised.fit(*made[:2]).decision_function(made[0])) < 0.6


def test_a_bad_utterance_is_traced_to_its_trial(ubm, utterances):
    trials = [
        Trial(utterances[:2], utterances[2]),
        Trial([utterances[0], np.full((5, 57), np.nan)], utterances[2]),
    ]
    with pytest.raises(ValueError, match="first stands in trial 1"):
        TrialScorer(MAPSpeakerModel(ubm)).fit_transform(trials)


def test_trials_follow_sessions_and_sex_and_keep_their_key(caplog):
    rows = [
        (who, "fm"[n % 2], day, take)
        for n, who in enumerate("abcdefgh")
        for day in (1, 2)
        for take in (1, 2)
    ]
    speakers, sexes, days, _ = zip(*rows, strict=True)
    make = partial(make_trials, rows, speakers, ["open"] * len(rows), 2)
    trials, is_target, groups = make(sessions=days, sexes=sexes)
    assert is_target.sum() == 16 and len(set(groups)) == 2
    for trial in trials:
        [take], test = trial.enrollment, trial.test
        assert (trial.claimed_speaker, trial.speaker) == (take[0], test[0]) and take[1] == test[1]
        assert trial.kind == ("target" if take[0] == test[0] else "impostor_known")
        assert trial.kind != "target" or take[2] != test[2]
    assert make(sessions=[1] * len(rows))[1].sum() == 24 and "another session" in caplog.text
    with pytest.raises(ValueError, match="another sex"):
        make(sexes=["m", *sexes[1:]])


def test_a_trial_scorer_is_searched_alone_and_on_one_kind(ubm, voices, utterances):
    trials, is_target, groups, kinds = make_trials(
        utterances, voices.speakers, voices.phrases, return_kinds=True
    )
    scorer = TrialScorer(make_pipeline(ubm, MAPSpeakerModel(), SCHMMPassphraseScorer()))
    scoring = {"all": metrics.neg_eer_scorer, "words": metrics.make_kind_scorer("wrong_phrase")}
    grid = {"estimator__schmmpassphrasescorer__hmm_weight": [0, 1]}
    search = GridSearchCV(
        scorer, grid, cv=GroupKFold(3), scoring=scoring, refit="words", error_score="raise"
    )
    search.fit(trials, is_target, groups=groups)
    assert (
        list(search.best_params_.values()) == [1]
        and search.cv_results_["mean_test_all"].min() > -0.3
    )
    chosen, scores = is_target | (kinds == "wrong_phrase"), scorer.fit_transform(trials)[:, 0]
    assert scoring["words"](scorer, trials, is_target) == -metrics.eer(
        is_target[chosen], scores[chosen]
    )


def test_trials_and_embeddings_in_the_wrong_place_name_the_cure(rng, utterances):
    trials = [Trial([take], test) for take, test in rng.normal(size=(20, 2, 8))]
    for estimator in (MAPSpeakerModel(), make_pipeline(UBMTransformer(), SCHMMPassphraseScorer())):
        with pytest.raises(ValueError, match="CosineScorer or PLDAScorer"):
            TrialScorer(estimator).fit(trials)
    for first in (CepstralFeatures(), UBMTransformer(), "passthrough"):
        for X in (trials, np.array(trials)):
            with pytest.raises(ValueError, match="in TrialScorer"):
                make_pipeline(first, MAPSpeakerModel()).fit(X, np.arange(20) % 2)
