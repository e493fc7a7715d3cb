import json

import numpy as np
import pytest
from scipy import stats

from sklearn_tdsv import metrics
from sklearn_tdsv.evaluation import error_tables_by


def trials(rng, n_speakers=20, n_tests=4):
    """Score every pair of speakers, some of whom are far easier than others."""
    speakers = np.array(list(np.ndindex(n_speakers, n_speakers))).repeat(n_tests, axis=0)
    is_target = speakers[:, 0] == speakers[:, 1]
    ease = rng.normal(2, 1, n_speakers)[speakers[:, 0]]
    return is_target, ease * is_target + rng.normal(size=len(speakers)), speakers


def test_the_interval_of_a_mean_is_scipys_over_speakers(rng):
    is_target, scores, speakers = trials(rng, n_tests=10)
    found = metrics.confidence_interval(
        is_target, scores, speakers, metric=lambda y, own: own[y].mean(), n_draws=3000
    )
    by_speaker = scores[is_target].reshape(20, -1).mean(axis=1)
    expected = stats.bootstrap([by_speaker], np.mean, method="percentile", random_state=0)
    np.testing.assert_allclose(found[1:], expected.confidence_interval, atol=0.04)


def test_intervals_cover_the_true_eer_and_equal_systems_seldom_differ(rng):
    truth, covered, p_values = stats.norm.sf(2 / (1 + np.sqrt(2))), [], []
    for _ in range(40):
        y, scores, speakers = trials(rng)
        _, low, high = metrics.confidence_interval(y, scores, speakers, n_draws=100)
        covered.append(low <= truth <= high)
        twins = scores + rng.normal(0, 0.5, (2, len(y)))
        p_values.append(metrics.paired_test(y, *twins, speakers, n_draws=100).p_value)
    assert np.mean(covered) >= 0.85 and np.mean(np.array(p_values) < 0.05) <= 0.1


def test_a_paired_test_finds_what_overlapping_intervals_hide(rng):
    y, scores, speakers = trials(rng)
    better = scores + 0.4 * y
    first, second = (metrics.confidence_interval(y, own, speakers) for own in (scores, better))
    found = metrics.paired_test(y, scores, better, speakers)
    assert second.high > first.low and found.high < 0 and found.p_value < 0.01
    assert metrics.paired_test(y, scores, scores, speakers) == (0, 0, 0, 1)
    with pytest.raises(ValueError, match="three speakers"):
        metrics.confidence_interval(y, scores, speakers % 2)


def test_a_value_that_only_attacks_have_is_set_against_all_targets():
    kinds = np.array(["target", "target", "wrong_phrase", "wrong_phrase"])
    tables = error_tables_by(["", "", "easy", "hard"], kinds, np.array([1.0, 2, 0, 3]))
    assert {name: own["wrong_phrase"]["eer"] for name, own in tables.items()} == {
        "easy": 0,
        "hard": 1,
    }


def test_the_command_compares_kaldi_files_that_name_no_speaker(rng, tdsv, tmp_path):
    y, scores, speakers = trials(rng, 8)
    ids = [f"m{a} t{b}-{n % 4}" for n, (a, b) in enumerate(speakers)]
    files = {"key": np.where(y, "target", "nontarget"), "a": scores, "b": scores + 2 * y}
    for name, values in files.items():
        lines = [f"{own} {value}\n" for own, value in zip(ids, values, strict=True)]
        (tmp_path / name).write_text("".join(lines[:: -1 if name == "b" else 1]))
    a, b, key = (tmp_path / own for own in ("a", "b", "key"))
    found = json.loads(tdsv("metrics", a, b, "--key", key, "--by", "model", "--json")[1])
    comparison = found["others"][str(b)]["comparison"]["nontarget"]
    expected = metrics.paired_test(y, scores, files["b"], speakers)
    assert comparison["difference"] == expected.difference and comparison["p_value"] < 0.05
    np.testing.assert_allclose(comparison["difference_interval"], expected[1:3], atol=0.02)
    assert len(found["by"]["model"]) == 8
    assert "no column 'sex'" in tdsv("metrics", a, "--key", key, "--by", "sex")[2]


def test_the_report_holds_intervals_columns_and_another_system(protocol_folder, tdsv, tmp_path):
    run = "evaluate", protocol_folder, "--components", 16, "--system"
    tdsv(*run, "gmm-ubm", "--scores", other := tmp_path / "gmm.csv")
    status, output, _ = tdsv(
        *run, "ebd", "--by", "phrase", "--against", other, "--report", tmp_path / "r.html"
    )
    for text in (output, (tmp_path / "r.html").read_text("utf-8")):
        assert (
            "95% interval" in text
            and "ebd, phrase = phrase1" in text
            and "less that of ebd" in text
        )
    assert status == 0 and "Session = 2" in tdsv("metrics", other, "--by", "Session")[1]
    assert "phrase = phrase1" in tdsv("metrics", other, "--by", "phrase")[1]
