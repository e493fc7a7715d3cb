import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.special import ndtri

from sklearn_tdsv import (
    ClusteredScoreFusion,
    MAPSpeakerModel,
    SCHMMPassphraseScorer,
    TrialScorer,
    make_trials,
    metrics,
    plots,
)


@pytest.fixture
def trials(rng):
    kinds = np.repeat(["target", "impostor_known", "wrong_phrase"], 200)
    yield kinds, rng.normal(size=(600, 2)) + np.repeat([[2, 2], [0, 1], [1, -1]], 200, axis=0)
    plt.close("all")


def test_det_curves_mark_each_eer(trials):
    kinds, X = trials
    display = plots.TrialDetDisplay.from_predictions(kinds, X[:, 0])
    expected = metrics.eer(kinds[:400] == "target", X[:400, 0])
    assert list(display.curves_) == ["impostor_known", "wrong_phrase"]
    dots = [line.get_xydata()[0] for line in display.ax_.lines if line.get_marker() == "o"]
    np.testing.assert_allclose(dots[0], ndtri([expected] * 2))


def test_score_distributions_show_the_threshold(trials):
    kinds, X = trials
    ax = plots.ScoreDistributionDisplay.from_predictions(
        kinds == "target", X[:, 0], threshold=1.5
    ).ax_
    assert ax.get_legend_handles_labels()[1] == [
        "nontarget (400)",
        "target (200)",
        "threshold (1.500)",
    ]
    assert ax.lines[0].get_xdata()[0] == 1.5


def test_fusion_shows_its_clusters(trials):
    kinds, X = trials
    fusion = ClusteredScoreFusion(3).fit(X, kinds == "target")
    ax = plots.FusionDisplay.from_estimator(fusion, X, kinds).ax_
    np.testing.assert_allclose(ax.collections[-1].get_offsets(), fusion.cluster_centers_)
    with pytest.raises(ValueError, match="two score columns"):
        plots.FusionDisplay(fusion, X[:, :1], kinds)


def test_the_path_avoids_the_forbidden_zones(ubm, utterances):
    scorer = SCHMMPassphraseScorer(ubm=ubm).enroll(utterances[:1], ["a"])
    display = plots.AlignmentDisplay.from_estimator(scorer, utterances[1], "a")
    zones = [zone.get_paths()[0] for zone in display.ax_.collections]
    assert any(zone.contains_point((1, scorer.n_states_[0] - 0.5)) for zone in zones)
    assert not any(zone.contains_points(display.line_.get_xydata()).any() for zone in zones)
    plt.close("all")


def test_named_systems_share_an_axis_and_nothing_else(ubm, voices, utterances):
    trials, is_target, _ = make_trials(utterances, voices.speakers, voices.phrases)
    scorer = TrialScorer(MAPSpeakerModel(ubm)).fit(trials)
    first = plots.TrialDetDisplay.from_estimator(scorer, trials, is_target, name="gmm")
    scores = scorer.transform(trials)[:, 0]
    second = plots.TrialDetDisplay.from_predictions(is_target, scores, name="$2", ax=first.ax_)
    colours = [
        {curve.line_.get_color() for curve in own.curves_.values()} for own in (first, second)
    ]
    assert list(map(len, colours)) == [1, 1] and colours[0] != colours[1]
    assert len({own.line_.get_linestyle() for own in first.curves_.values()}) == 3
    labels = [own.get_text() for own in first.ax_.get_legend().get_texts()]
    assert labels[0].startswith("gmm, impostor_known (EER") and len(labels) == 4
