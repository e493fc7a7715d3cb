"""Any pipeline is evaluated, deployed and saved."""

import copy
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.svm import SVC
from sklearn.utils import Bunch

import sklearn_tdsv as tdsv
from sklearn_tdsv import (
    CepstralFeatures,
    FrameWise,
    MAPSpeakerModel,
    PassphraseVerifier,
    UBMTransformer,
    make_engine,
)
from sklearn_tdsv._scores.fusion import CLASSIFIERS
from sklearn_tdsv._scores.trials import KINDS
from sklearn_tdsv.evaluation import evaluate


@pytest.fixture(scope="module")
def others():
    """Eighteen more speakers, of the same phrases as `voices`."""
    data = tdsv.datasets.make_passphrases(30, n_phrases=3, n_sessions=2, n_free=2)
    rows = np.flatnonzero(data.speakers >= "synthetic12")
    return Bunch(
        audio=[data.audio[at] for at in rows],
        speakers=data.speakers[rows],
        phrases=data.phrases[rows],
    )


@pytest.fixture(scope="module")
def own_model():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "examples")
        return runpy.run_module("own_speaker_model")["NearestFrames"]


@pytest.fixture
def deployed(others, takes_of, voices, tmp_path):
    """Fit a verifier; check that it decides well, and the same after a save and a load."""

    def deploy(engine, trusted=(), second=False):
        verifier = PassphraseVerifier(engine=engine).fit(
            others.audio, others.speakers, others.phrases
        )
        for who in range(12):
            verifier.enroll(str(who), takes_of(who)[:3], takes_of(who, None)[:1])
        speakers, claims = np.divmod(np.arange(144), 12)
        trials = [takes_of(who)[3] for who in speakers], list(map(str, claims))
        seconds = [takes_of(who, None)[1] for who in speakers] if second else None
        scores = verifier.score_trials(*trials, seconds)
        accepted = scores >= verifier.threshold_
        assert (
            accepted[speakers == claims].mean() > 0.6 and accepted[speakers != claims].mean() < 0.03
        )
        assert verifier.verify("0", (np.zeros(8000), 8000)).reason == "no speech"
        verifier.save(tmp_path / "voices.tdsv")
        loaded = PassphraseVerifier.load(tmp_path / "voices.tdsv", trusted=trusted)
        np.testing.assert_array_equal(loaded.score_trials(*trials, seconds), scores)
        return loaded

    return deploy


@pytest.mark.parametrize("system", ["gmm-ubm", "ebd", "ebd-constrained", "mporas"])
def test_the_named_systems(deployed, takes_of, system):
    verifier = deployed(make_engine(system, n_components=32), second=system == "mporas")
    decision = verifier.verify("0", takes_of(0, 1)[3])
    assert set(decision.evidence) == ({"voice", "phrase"} if "ebd" in system else {"voice"})
    assert not (decision and "ebd" in system)


def test_the_default_system_is_an_engine_with_ordinary_parameters(deployed):
    assert len(deployed(make_engine(n_codes=64)).front_end_[-1].voice_codes_) <= 64
    with pytest.raises(ValueError, match=r"no parameter 'n_states'.*n_codes"):
        make_engine(n_states=15)


def test_frozen_steps_stay_as_they_are(deployed, front_end, others):
    ubm = FrozenEstimator(tdsv.UBMTransformer(32).fit(front_end.transform(others.audio)))
    verifier = deployed(
        make_pipeline(FrozenEstimator(front_end), ubm, tdsv.SCHMMPassphraseScorer())
    )
    np.testing.assert_array_equal(verifier.front_end_[-1].means_, ubm.means_)


def trial_system(ubm, fusion):
    modes = [
        ("td", tdsv.TrialScorer(tdsv.SCHMMPassphraseScorer(ubm=ubm))),
        ("ti", tdsv.TrialScorer(tdsv.MAPSpeakerModel(ubm=ubm), "free")),
    ]
    return Pipeline([("scores", FeatureUnion(modes)), ("fusion", fusion)])


def test_a_condition_is_no_evidence_of_the_voice(others, ubm, front_end, takes_of):
    system = trial_system(ubm, tdsv.ClusteredScoreFusion())
    with_length = copy.deepcopy(system)
    length = make_pipeline(FrozenEstimator(front_end), tdsv.EnrollmentCondition())
    with_length[0].transformer_list.append(("length", tdsv.TrialScorer(length)))
    scores = [
        PassphraseVerifier(engine=engine, random_state=0)
        .fit(others.audio, others.speakers, others.phrases)
        .enroll("a", takes_of(0)[:3], takes_of(0, None)[:1])
        .score_trials([takes_of(who)[3] for who in range(4)], ["a"] * 4)
        for engine in (system, with_length)
    ]
    np.testing.assert_allclose(*scores)


def test_any_engine_is_stricter_on_a_phrase_shorter_than_its_backgrounds(others):
    verifier = PassphraseVerifier(engine=make_engine("gmm-ubm", n_components=32))
    longer = [(np.tile(own.source[0], 3), own.source[1]) for own in others.audio]
    tail = verifier.fit(longer, others.speakers, others.phrases).system_.calibration["voice"]
    plain = dict.fromkeys(tail.shifts, np.zeros(1))
    long, short = (
        tail.deviates(tail.quantiles[1:2], plain | {"brevity": np.full(1, own)}) for own in (0, 1)
    )
    assert short < long - 0.5


def test_a_normalised_default_model_still_checks_for_speech(others, takes_of, monkeypatch):
    front_end = make_engine()[:-1].fit(others.audio[::2])
    cohort = front_end.transform(others.audio[1::8])
    engine = make_pipeline(
        FrozenEstimator(front_end), tdsv.ScoreNormalizer(tdsv.TemplateScorer(), cohort)
    )
    verifier = PassphraseVerifier(engine=engine).fit(others.audio, others.speakers, others.phrases)
    assert verifier.enroll("a", takes_of(0)[:3]).verify("a", takes_of(0)[3])
    monkeypatch.setattr(
        "sklearn_tdsv._verifier.judging._doubt_of_speech", lambda *_: np.full(1, np.inf)
    )
    assert verifier.verify("a", takes_of(0)[3]).reason == "no speech"


@pytest.fixture(scope="module")
def made(others, front_end):
    utterances = front_end.transform(others.audio)
    return tdsv.make_trials(utterances, others.speakers, others.phrases, n_groups=2)


def test_the_best_of_a_search_is_deployed_and_enrolls_once(
    deployed, ubm, made, takes_of, monkeypatch
):
    grid = {"scores__td__estimator__n_states": [7, 9]}
    system = trial_system(ubm, tdsv.ClusteredScoreFusion())
    search = GridSearchCV(system, grid, cv=GroupKFold(2), scoring=tdsv.neg_eer_scorer)
    search.fit(*made[:2], groups=made[2])
    verifier = deployed(search.best_estimator_, second=True)
    assert verifier.scorer_.n_states == search.best_params_["scores__td__estimator__n_states"]
    monkeypatch.delattr(tdsv.SpeakerModel, "enroll")
    assert verifier.verify("0", takes_of(0)[3], takes_of(0, None)[1])


@pytest.mark.parametrize("classifier", [*CLASSIFIERS, SVC()], ids=str)
def test_every_fusion_saves_with_no_pickle(ubm, made, others, takes_of, tmp_path, classifier):
    fusion = tdsv.ClusteredScoreFusion(2, classifier) if isinstance(classifier, str) else classifier
    verifier = PassphraseVerifier(engine=trial_system(ubm, fusion).fit(*made[:2]))
    verifier.fit(others.audio, others.speakers, others.phrases)
    verifier.enroll("a", takes_of(0)[:3], takes_of(0, None)[:1]).save(tmp_path / "a.tdsv")
    trials = [takes_of(who)[3] for who in range(4)], ["a"] * 4, [takes_of(0, None)[1]] * 4
    np.testing.assert_array_equal(
        PassphraseVerifier.load(tmp_path / "a.tdsv").score_trials(*trials),
        verifier.score_trials(*trials),
    )


def test_a_users_subclass_works_everywhere(
    own_model, deployed, protocol_folder, made, utterances, tmp_path
):
    protocol = tdsv.datasets.load_protocol(protocol_folder)
    engine = make_pipeline(tdsv.CepstralFeatures(), own_model())
    assert tdsv.metrics.eer(protocol.kinds == "target", evaluate(protocol, engine).scores) < 0.1
    for model in (own_model(), tdsv.ScoreNormalizer(own_model(), utterances[::4], "s")):
        column = tdsv.TrialScorer(model).fit_transform(made[0][::5])[:, 0]
        assert tdsv.metrics.eer(made[1][::5], column) < 0.15
    deployed(engine, [own_model])
    with pytest.raises(tdsv.ModelFileError, match=r"own_speaker_model\.NearestFrames.*trusted"):
        PassphraseVerifier.load(tmp_path / "voices.tdsv")


@pytest.mark.parametrize("n_sessions", [1, 2])
def test_more_takes_raise_the_bar_of_a_model_that_keeps_its_frames(own_model, takes_of, n_sessions):
    """Copies of one take change nothing for it, while real takes lift every impostor."""
    data = tdsv.datasets.make_passphrases(12, 2, n_sessions, random_state=1)
    verifier = PassphraseVerifier(engine=make_pipeline(tdsv.CepstralFeatures(), own_model()))
    verifier.fit(data.audio, data.speakers, data.phrases)
    impostors = [takes_of(who)[3] for who in range(6, 12)]

    def mean_score(n_takes):
        people = [verifier.make_voiceprint(takes_of(who)[:n_takes]) for who in range(6)]
        return verifier.score_trials(impostors * 6, np.repeat(people, 6).tolist()).mean()

    assert mean_score(3) < mean_score(1) + 0.3


def test_a_stock_class_that_is_not_safe_to_read_must_be_trusted(ubm, made, others, tmp_path):
    system = trial_system(ubm, RandomForestClassifier(5, random_state=0)).fit(*made[:2])
    verifier = PassphraseVerifier(engine=system).fit(others.audio, others.speakers, others.phrases)
    verifier.save(tmp_path / "a.tdsv")
    with pytest.raises(tdsv.ModelFileError, match=r"sklearn\.tree\._tree\.Tree"):
        PassphraseVerifier.load(tmp_path / "a.tdsv")
    assert (
        PassphraseVerifier.load(tmp_path / "a.tdsv", trusted=["sklearn.tree._tree.Tree"]).names_
        == []
    )


def test_a_fitted_trial_pipeline_is_never_silently_misread(ubm, made, others):
    data, labels = (
        (others.audio, others.speakers, others.phrases),
        np.where(made[1], "genuine", "impostor"),
    )
    with pytest.raises(ValueError, match="text labels"):
        PassphraseVerifier(engine=trial_system(ubm, SVC()).fit(made[0], labels)).fit(*data)
    with pytest.raises(ValueError, match="sample_rate cannot change"):
        PassphraseVerifier(engine=trial_system(ubm, SVC()).fit(*made[:2]), sample_rate=8000).fit(
            *data
        )


def test_a_normalised_model(deployed, front_end, ubm):
    cohort = front_end.transform(tdsv.datasets.make_passphrases(20, 2, 1, random_state=5).audio)
    model = tdsv.ScoreNormalizer(tdsv.SCHMMPassphraseScorer(ubm=ubm), cohort, "s")
    deployed(make_pipeline(FrozenEstimator(front_end), model))


@pytest.mark.parametrize(
    ("engine", "message"),
    [
        (make_pipeline(tdsv.CepstralFeatures(), tdsv.UBMTransformer()), "ends in UBMTransformer"),
        (tdsv.MAPSpeakerModel(), "starts from audio"),
        (tdsv.TrialScorer(make_engine("gmm-ubm"), "free"), "not only of free speech"),
    ],
)
def test_what_is_no_engine_is_explained(others, engine, message):
    with pytest.raises(ValueError, match=message):
        PassphraseVerifier(engine=engine).fit(others.audio, others.speakers, others.phrases)


@pytest.fixture(scope="module")
def labelled_attempts(voices):
    """Every pass-phrase recording but the takes enrolled, claimed for speakers 0 and 1."""
    rows = [
        (audio, claim, KINDS[2 * (speaker != claim) + (phrase != "phrase0")])
        for claim in ("synthetic00", "synthetic01")
        for audio, speaker, phrase, session in zip(
            voices.audio, voices.speakers, voices.phrases, voices.sessions, strict=True
        )
        if phrase and (speaker != claim or phrase != "phrase0" or int(session) > 0)
    ]
    return list(map(list, zip(*rows, strict=True)))


def test_an_engine_with_no_trials_has_no_threshold_until_calibrate(
    others, takes_of, labelled_attempts
):
    verifier = PassphraseVerifier(engine=make_engine("gmm-ubm", n_components=32))
    with pytest.warns(UserWarning, match="no threshold"):
        verifier.fit(others.audio, others.speakers)
    for who in (0, 1):
        verifier.enroll(f"synthetic0{who}", takes_of(who)[:1])
    with pytest.raises(NotFittedError, match="calibrate"):
        verifier.verify("synthetic00", takes_of(0)[3])
    assert verifier.calibrate(*labelled_attempts).verify("synthetic00", takes_of(0)[3])
    # A GMM with more takes gives impostors more, and the calibration has allowed for that.
    impostors = [take for who in range(1, 12) for take in takes_of(who)]
    verifier.add_takes("synthetic00", takes_of(0)[1:])
    assert (
        np.mean(verifier.score_trials(impostors, ["synthetic00"] * 44) >= verifier.threshold_)
        < 0.03
    )


def test_a_changed_parameter_voids_the_threshold(verifier, takes_of, tmp_path):
    verifier.scorer_.set_params(phrase_weight=0.9)
    for act in (
        lambda: verifier.verify("alice", takes_of(0)[3]),
        lambda: verifier.save(tmp_path / "a"),
    ):
        with pytest.raises(NotFittedError, match="phrase_weight of its TemplateScorer was changed"):
            act()


def test_n_jobs_is_left_alone(verifier, takes_of):
    verifier.scorer_.set_params(n_jobs=1)
    assert verifier.set_params(n_jobs=2).verify("alice", takes_of(0)[3])
    assert verifier.scorer_.n_jobs == 1


def test_an_utterance_of_another_front_end_is_refused(verifier, voices, takes_of):
    front_end, take = verifier.front_end_, takes_of(0)[:1]
    other = copy.deepcopy(front_end)
    other[-1].set_params(n_codes=8).fit(other[0].transform(voices.audio[:9]))
    for steps in (front_end[0], other):
        with pytest.raises(ValueError, match="another front end"):
            verifier.scorer_.transform(steps.transform(take))
    with pytest.raises(ValueError, match="another front end"):
        verifier.scorer_.with_models({}).enroll(other.transform(take), ["carol"])


@pytest.mark.parametrize("method", ["z", "t", "s", "as"])
def test_normalising_keeps_silence_lowest_and_takes_free_speech(verifier, voices, method):
    utterances = verifier.front_end_.transform([*voices.audio[:60], (np.zeros(8000), 8000)])
    cohort = [replace(own, free_speech=n % 2 == 0) for n, own in enumerate(utterances[30:])]
    model = tdsv.ScoreNormalizer(tdsv.TemplateScorer(), cohort, method).enroll(
        utterances[:1], ["a"]
    )
    *spoken, silence = model.transform(utterances[1:])[:, 0]
    assert silence < min(spoken)


def test_a_step_may_change_the_size_of_the_frames(voices, takes_of):
    steps = CepstralFeatures(), FrameWise(PCA(10)), UBMTransformer(8), MAPSpeakerModel()
    verifier = PassphraseVerifier(engine=make_pipeline(*steps))
    verifier.fit(voices.audio[10:], voices.speakers[10:], voices.phrases[10:])
    verifier.enroll("alice", takes_of(0)[:3])
    owner, other = verifier.score_trials([takes_of(0)[3], takes_of(1)[3]], ["alice"] * 2)
    assert owner > other
