"""The scikit-learn contract."""

import pickle

import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks, get_tags

import sklearn_tdsv as tdsv
from sklearn_tdsv._scores.fusion import CLASSIFIERS

ON_TABLES = [
    tdsv.UBMTransformer(),
    tdsv.MAPSpeakerModel(),
    tdsv.SCHMMPassphraseScorer(),
    tdsv.ClusteredScoreFusion(),
    tdsv.LLRCalibrator(),
    tdsv.MAPSpeakerModel(tdsv.UBMTransformer(n_components=1), relevance_factor=1),
    *(tdsv.ClusteredScoreFusion(2, name) for name in CLASSIFIERS),
    tdsv.CosineScorer(),
    tdsv.PLDAScorer(),
    tdsv.IVectorTransformer(),
    tdsv.SCHMMPassphraseScorer(adapt_state_means=True),
]
ARGUMENTS = {
    tdsv.FrameWise: [PCA()],
    tdsv.TrialScorer: [tdsv.MAPSpeakerModel()],
    tdsv.ScoreNormalizer: [tdsv.MAPSpeakerModel(), ()],
}
PUBLIC = [getattr(tdsv, name) for name in tdsv.__all__]
ESTIMATORS = [kind for kind in PUBLIC if isinstance(kind, type) and issubclass(kind, BaseEstimator)]


@pytest.mark.filterwarnings("ignore:X is a table")
@estimator_checks.parametrize_with_checks(ON_TABLES)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_a_given_ubm_is_held_to_the_accuracy_checks():
    assert not get_tags(ON_TABLES[5]).classifier_tags.poor_score


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_parameters_of_every_public_estimator(kind):
    estimator = kind(*ARGUMENTS.get(kind, ()))
    estimator_checks.check_get_params_invariance(kind.__name__, estimator)
    estimator_checks.check_set_params(kind.__name__, estimator)
    assert set(estimator.get_params(deep=False)) <= set(kind._parameter_constraints)
    assert repr(clone(estimator)) == repr(estimator)


@pytest.mark.parametrize(
    "estimator",
    [
        tdsv.CepstralFeatures(),
        tdsv.UBMTransformer(8),
        tdsv.MAPSpeakerModel(tdsv.UBMTransformer(8)),
        tdsv.SCHMMPassphraseScorer(ubm=tdsv.UBMTransformer(8)),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_life_cycle_on_variable_length_input(estimator, voices, utterances):
    X = (voices.audio if isinstance(estimator, tdsv.CepstralFeatures) else utterances)[:20]
    with pytest.raises(NotFittedError):
        estimator.transform(X)
    fitted = clone(estimator).fit(X, voices.speakers[:20])
    assert repr(fitted) == repr(estimator)
    for twin in (pickle.loads(pickle.dumps(fitted)), clone(fitted).fit(X, voices.speakers[:20])):
        for ours, theirs in zip(fitted.transform(X), twin.transform(X), strict=True):
            np.testing.assert_array_equal(ours, theirs)
    with pytest.raises(ValueError, match="'n_jobs' parameter"):
        clone(estimator).set_params(n_jobs=0).fit(X, voices.speakers[:20])
