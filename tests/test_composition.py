"""Pipelines and searches, on real speech."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
    cross_val_predict,
    cross_validate,
)
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.svm import SVC

import sklearn_tdsv as tdsv
from sklearn_tdsv import datasets, metrics, neg_eer_scorer
from sklearn_tdsv.evaluation import error_table, evaluate


@pytest.fixture(scope="module")
def digits(corpora):
    data = datasets.fetch_fsdd(corpora / "fsdd")
    files, take = np.array([own.name for own in data.audio]), np.arange(len(data.audio)) % 10
    models, is_client = np.char.add(data.speakers, data.phrases), np.isin(data.phrases, ["0", "7"])
    enroll, test = is_client & (take < 3), is_client & (take >= 7)
    features = tdsv.CepstralFeatures().fit(files[~is_client])
    ubm = tdsv.UBMTransformer(32).fit(features.transform(files[~is_client]))
    return (
        [FrozenEstimator(features), FrozenEstimator(ubm)],
        (files[enroll], models[enroll]),
        (files[test], models[test]),
    )


@pytest.mark.parametrize("frozen", [True, False])
@pytest.mark.parametrize(
    ("last", "grid"),
    [
        (tdsv.SCHMMPassphraseScorer(), {"n_states": [4, 8], "hmm_weight": [0.5]}),
        (tdsv.MAPSpeakerModel(), {"relevance_factor": [4, 14]}),
        (SVC(kernel="linear"), {"C": [1, 10]}),
    ],
    ids=["schmm", "map", "svc"],
)
def test_a_pipeline_from_files_in_a_parallel_search(digits, tmp_path, frozen, last, grid):
    steps, enroll, test = digits
    steps = steps if frozen else [tdsv.CepstralFeatures(), tdsv.UBMTransformer(8)]
    pipe = Pipeline(
        list(zip(["features", "ubm", "last"], [*steps, last], strict=True)), memory=str(tmp_path)
    )
    grid = {f"last__{name}": values for name, values in grid.items()}
    search = GridSearchCV(
        pipe, grid, cv=3, scoring=neg_eer_scorer, n_jobs=2, error_score="raise"
    ).fit(*enroll)
    assert search.score(*test) > -0.15
    assert np.mean(search.predict(test[0]) == test[1]) > 0.7


def test_enrolling_after_a_pipeline_with_pandas_output(digits):
    steps, (files, models), (tests, _) = digits
    pipe = make_pipeline(*steps, tdsv.SCHMMPassphraseScorer()).set_output(transform="pandas")
    before = pipe.fit(pd.Series(files[:6], index=range(5, 11)), models[:6]).transform(tests)
    pipe[-1].enroll(pipe[:-1].transform(files[6:9]), models[6:9])
    after = pipe.transform(tests)
    assert list(after.columns) == ["george0", "george7", "jackson0"]
    pd.testing.assert_frame_equal(after[before.columns], before)


def test_the_scorer_pools_llrs_of_two_models_and_leaves_free_speech_out(ubm, voices, utterances):
    model = tdsv.MAPSpeakerModel(ubm).fit(utterances[0:20:10], voices.speakers[0:20:10])
    X, y, is_take = utterances[:20], voices.speakers[:20], voices.phrases[:20] != ""
    pooled = (y[is_take, None] == model.classes_).ravel(), model.transform(X)[is_take].ravel()
    assert tdsv.neg_min_dcf_scorer(model, X, y) == -metrics.min_dcf(*pooled)
    assert neg_eer_scorer(model, X, y) == -metrics.eer(*pooled)


@pytest.fixture(scope="module")
def phone(corpora, tmp_path_factory):
    background = datasets.load_recordings(corpora / "phone/background.csv").audio
    features = tdsv.CepstralFeatures.mporas().fit(background)
    ubm = FrozenEstimator(tdsv.UBMTransformer(128).fit(features.transform(background)))
    data = datasets.load_trials(corpora / "phone", 3, kinds=["impostor_known"], features=features)
    memory = tmp_path_factory.mktemp("cache")
    td = tdsv.TrialScorer(tdsv.SCHMMPassphraseScorer(ubm=ubm), memory=memory)
    ti = tdsv.TrialScorer(tdsv.MAPSpeakerModel(ubm=ubm), speech="free", memory=memory)
    return (
        data,
        ubm,
        Pipeline(
            [
                ("scores", FeatureUnion([("td", td), ("ti", ti)])),
                ("fusion", tdsv.ClusteredScoreFusion()),
            ]
        ),
    )


GRID = {
    "scores__td__estimator__n_states": [10, 20],
    "scores__td__estimator__hmm_weight": [0.2, 1.0],
    "fusion__n_clusters": [1, 5],
}


def test_one_search_over_states_lambda_and_clusters_decides_for_new_speakers(phone):
    data, _, system = phone
    seen = data.groups < 2
    one, two = (
        GridSearchCV(
            system,
            GRID,
            cv=GroupKFold(2),
            scoring=neg_eer_scorer,
            n_jobs=n_jobs,
            error_score="raise",
        ).fit(data.trials[seen], data.is_target[seen], groups=data.groups[seen])
        for n_jobs in (2, 1)
    )
    np.testing.assert_allclose(
        one.cv_results_["mean_test_score"], two.cv_results_["mean_test_score"], atol=1e-9
    )
    accepted = one.predict(data.trials[~seen])
    assert metrics.sensitivity(data.is_target[~seen], accepted) > 0.6
    assert metrics.specificity(data.is_target[~seen], accepted) > 0.85


def test_other_model_selection_tools(phone):
    data, _, system = phone
    splits = list(GroupKFold(3).split(data.trials, data.is_target, data.groups))
    options = {"cv": splits, "scoring": neg_eer_scorer, "error_score": "raise"}
    assert (
        RandomizedSearchCV(system, GRID, n_iter=2, random_state=0, **options)
        .fit(data.trials, data.is_target)
        .best_score_
        > -0.2
    )
    assert (
        cross_validate(system, data.trials, data.is_target, **options)["test_score"].mean() > -0.2
    )
    tuned = TunedThresholdClassifierCV(system, cv=splits).fit(data.trials, data.is_target)
    assert metrics.sensitivity(data.is_target, tuned.predict(data.trials)) > 0.75


def test_fusion_beats_the_better_single_mode_by_a_quarter(phone):
    data, ubm, _ = phone
    modes = [
        tdsv.TrialScorer(tdsv.MAPSpeakerModel(ubm), speech).fit_transform(data.trials)
        for speech in ("passphrase", "free")
    ]
    fused = cross_val_predict(
        tdsv.ClusteredScoreFusion(),
        np.hstack(modes),
        data.is_target,
        groups=data.groups,
        cv=GroupKFold(3),
        method="decision_function",
    )
    assert metrics.eer(data.is_target, fused) < 0.75 * min(
        metrics.eer(data.is_target, mode[:, 0]) for mode in modes
    )


def test_loaded_groups_share_no_speaker(corpora):
    protocol, data = (
        datasets.load_protocol(corpora / "phone"),
        datasets.load_trials(corpora / "phone", 3),
    )
    groups_of = {}
    for row, group in zip(data.rows, data.groups, strict=True):
        for speaker in (protocol.test_speakers[row], protocol.model_speakers[protocol.claims[row]]):
            groups_of.setdefault(speaker, set()).add(group)
    assert len(groups_of) == 19 and all(len(own) == 1 for own in groups_of.values())
    assert data.is_target.sum() == 690


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_the_three_layers_in_order_are_larchers_system(ubm, voices, utterances, output):
    X, y, tests = utterances[:20], voices.speakers[:20], utterances[20:25]
    settings = {"relevance_factor": 4, "adapt_weights": True}
    alone = tdsv.SCHMMPassphraseScorer(
        7, ubm=ubm, speaker_model=tdsv.MAPSpeakerModel(**settings)
    ).fit(X, y)
    for front in ([ubm, tdsv.MAPSpeakerModel(**settings)], [tdsv.MAPSpeakerModel(ubm, **settings)]):
        layers = make_pipeline(*front, tdsv.SCHMMPassphraseScorer(7)).set_output(transform=output)
        np.testing.assert_array_equal(layers.fit(X, y).transform(tests), alone.transform(tests))
        np.testing.assert_array_equal(layers[-1].means_, layers[-2].means_)
        assert layers[-1].n_states_.min() > 5
    with pytest.raises(ValueError, match="Only SCHMMPassphraseScorer can follow"):
        make_pipeline(ubm, tdsv.MAPSpeakerModel(), tdsv.CosineScorer()).set_output(
            transform=output
        ).fit(X, y)


def test_a_step_between_the_layers_is_not_passed_over(ubm, voices, utterances):
    X, y = utterances[:20], voices.speakers[:20]
    with pytest.warns(UserWarning, match="put no other step between"):
        make_pipeline(ubm, tdsv.MAPSpeakerModel(), PCA(), tdsv.SCHMMPassphraseScorer()).fit(X, y)
    with pytest.raises(ValueError, match="put it before the UBM"):
        make_pipeline(ubm, tdsv.FrameWise(PCA()), tdsv.MAPSpeakerModel()).fit(X, y)


def test_saved_scores_hold_no_speech(ubm, voices, utterances):
    scores = (
        tdsv.MAPSpeakerModel(ubm).fit(utterances[:20], voices.speakers[:20]).transform(utterances)
    )
    assert len(pickle.dumps(scores)) < scores.nbytes + 500 and type(scores + 1) is np.ndarray


def four_estimators(steps, **options):
    last = [tdsv.MAPSpeakerModel(), tdsv.SCHMMPassphraseScorer(), tdsv.ClusteredScoreFusion()]
    names = ["features", "ubm", "map", "schmm", "fusion"]
    return Pipeline(list(zip(names, [*steps, *last], strict=True)), **options)


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_a_flat_fusion_learns_from_held_out_takes(digits, output):
    steps, (files, models), (tests, truth) = digits
    pipe = four_estimators(steps).set_output(transform=output).fit(files, models)
    accepted = pipe.decision_function(tests) > 0
    is_target = truth[:, None] == pipe.classes_
    assert accepted[is_target].mean() > 0.75 and accepted[~is_target].mean() < 0.03
    assert np.mean(pipe.predict(tests) == truth) > 0.85
    with pytest.raises(ValueError, match=r"held-out takes.*has 0"):
        pipe.fit(files[::3], models[::3])


def test_one_flat_search_over_states_lambda_and_clusters_is_deployed(
    digits, voices, takes_of, tmp_path
):
    steps, enroll, test = digits
    grid = {"schmm__n_states": [3, 8], "schmm__hmm_weight": [0.5, 1], "fusion__n_clusters": [1, 3]}
    scoring = {"eer": neg_eer_scorer, "odds": lambda pipe, X, y: pipe.decision_function(X).mean()}
    pipe = four_estimators(steps, memory=str(tmp_path))
    search = GridSearchCV(pipe, grid, cv=3, scoring=scoring, refit="eer", error_score="raise").fit(
        *enroll
    )
    assert len(set(search.cv_results_["mean_test_odds"])) == 8 and search.score(*test) > -0.1
    verifier = tdsv.PassphraseVerifier(engine=search.best_estimator_)
    verifier.fit(voices.audio[10:], voices.speakers[10:], voices.phrases[10:])
    verifier.enroll("alice", takes_of(0)[:3], check_takes=False).save(tmp_path / "flat.tdsv")
    owner, other = tdsv.PassphraseVerifier.load(tmp_path / "flat.tdsv").score_trials(
        [takes_of(0)[3], takes_of(1)[3]], ["alice"] * 2
    )
    assert owner > other and owner == verifier.verify("alice", takes_of(0)[3]).score


def test_a_union_of_enrollment_scores_is_refused(ubm, voices, utterances):
    both = FeatureUnion([(str(r), tdsv.MAPSpeakerModel(ubm, r)) for r in (4, 14)])
    with pytest.raises(ValueError, match="TrialScorer"):
        make_pipeline(both, tdsv.ClusteredScoreFusion()).fit(utterances[:20], voices.speakers[:20])


def test_a_stock_transformer_applies_frame_by_frame(voices, utterances, protocol_folder):
    step = tdsv.FrameWise(PCA(5)).fit(utterances)
    expected = PCA(5).fit(np.concatenate(utterances)).transform(utterances[3].frames)
    [found] = step.transform(utterances[3:4])
    np.testing.assert_allclose(found.frames, expected, atol=1e-4)
    assert found.sync_points == utterances[3].sync_points != ()
    with pytest.raises(ValueError, match="another front end"):
        step.transform([replace(utterances[0], front_end=found.front_end)])
    engine = make_pipeline(
        tdsv.CepstralFeatures(),
        tdsv.FrameWise(PCA(20)),
        tdsv.UBMTransformer(16),
        tdsv.MAPSpeakerModel(),
    )
    protocol = datasets.load_protocol(protocol_folder)
    assert error_table(protocol.kinds, evaluate(protocol, engine).scores)["all"]["eer"] < 0.3


@pytest.mark.parametrize("column", ["path", ["path"]])
def test_a_column_of_paths_beside_other_columns(digits, column):
    files = digits[1][0]
    frame = pd.DataFrame({"path": files, "age": np.arange(len(files))})
    voice = make_pipeline(tdsv.CepstralFeatures(deltas=1), tdsv.UBMTransformer(2))
    columns = ColumnTransformer([("voice", voice, column)], remainder="passthrough")
    table, names = columns.fit_transform(frame), columns.get_feature_names_out()
    np.testing.assert_array_equal(table, np.c_[voice.fit_transform(files), frame["age"]])
    assert len(names) == table.shape[1] and names[-2] == "voice__ubm1_delta_c19"
