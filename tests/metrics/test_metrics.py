import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llreval.cllr import cllr, min_cllr
from llreval.pav_rocch import PAV, ROCCH
from sklearn.metrics import roc_curve

from sklearn_tdsv import LLRCalibrator, metrics

with_ties = st.lists(
    st.integers(-4, 4).map(float) | st.floats(-5, 5).map(lambda x: round(x, 2)),
    min_size=1,
    max_size=30,
)


@given(with_ties, with_ties)
def test_against_llreval_and_roc_curve(targets, nontargets):
    scores, y = np.r_[targets, nontargets], np.repeat([1, 0], [len(targets), len(nontargets)])
    false_accept, hit, _ = roc_curve(y, scores, drop_intermediate=False)
    np.testing.assert_allclose(
        metrics.det_points(y, scores)[:2], [false_accept[::-1], 1 - hit[::-1]], atol=1e-12
    )
    assert metrics.eer(y, scores) == pytest.approx(
        np.interp(0, false_accept + hit - 1, false_accept)
    )
    assert metrics.min_dcf(y, scores) == pytest.approx((1 - hit + 9.9 * false_accept).min())
    assert metrics.min_dcf(y, scores, metrics.SRE10) == pytest.approx(
        (1 - hit + 999 * false_accept).min()
    )
    assert metrics.sensitivity_at_specificity(y, scores, 0.8) == pytest.approx(
        hit[false_accept <= 0.2 + 1e-9].max()
    )
    pav = PAV(scores, y)
    assert metrics.eer(y, scores, convex_hull=True) == pytest.approx(ROCCH(pav).EER(), abs=1e-4)
    assert metrics.min_cllr(y, scores) == pytest.approx(min_cllr(pav), abs=1e-6)
    assert metrics.cllr(y, scores) == pytest.approx(cllr(np.array(targets), np.array(nontargets)))


def test_worked_examples():
    assert metrics.eer([1, 0, 1, 0], [7, 7, 7, 7]) == 0.5
    assert metrics.eer([1, 0], [np.inf, -np.inf]) == 0
    assert metrics.eer_threshold([0, 0, 1, 1], [0, 1, 2, 3]) == 2
    # The SRE08 threshold is ln 9.9 = 2.29: one miss in two, one false accept in four.
    assert metrics.actual_dcf([1, 1, 0, 0, 0, 0], [3, 2, 2.5, 0, 0, 0]) == pytest.approx(
        0.5 + 9.9 / 4
    )
    y, accepted = [1, 1, 0, 0, 0, 0], [1, 0, 1, 0, 0, 0]
    assert (metrics.sensitivity(y, accepted), metrics.specificity(y, accepted)) == (0.5, 0.75)


@pytest.mark.parametrize(
    ("y", "scores", "message"),
    [
        ([1, 1], [0, 1], "no non-target"),
        ([1, 0], [0, np.nan], "NaN at position 1"),
        ([1, 2], [0, 1], "y_true"),
        ([1, 0], [0], "shape"),
    ],
)
def test_bad_input(y, scores, message):
    with pytest.raises(ValueError, match=message):
        metrics.eer(y, scores)


@pytest.mark.parametrize("p_target", [0.5, 0.05])
def test_calibration_recovers_true_ratios_whatever_the_class_balance(rng, p_target):
    y = np.arange(40_000) < 4000
    true = 2 * rng.normal(2 * y - 1)
    scores = (100 + true / 50)[:, None]
    calibrator = LLRCalibrator(p_target).fit(scores, y)
    np.testing.assert_allclose(calibrator.decision_function(scores), true, atol=0.3)
    np.testing.assert_allclose(
        calibrator.transform(scores)[:, 0],
        scores @ calibrator.coef_ + calibrator.intercept_,
        atol=1e-6,
    )
