import numpy as np
import pytest
import python_speech_features
import soxr
from scipy.ndimage import maximum_filter1d
from scipy.signal import lfilter

from sklearn_tdsv import AudioError, CepstralFeatures, LearnedFeatures, Recording
from sklearn_tdsv._audio.kernels import running_maximum, running_median
from sklearn_tdsv.datasets import load_protocol

PLAIN = {"vad": False, "cmvn": False}


@pytest.mark.parametrize(("rate", "n_fft"), [(8000, 256), (16_000, 512), (48_000, 1024)])
def test_cepstra_match_python_speech_features(voices, rng, rate, n_fft):
    samples = soxr.resample(voices.audio[0].source[0], 8000, rate).astype(float)
    samples += rng.normal(0, 1e-3, len(samples))
    samples -= samples.mean()
    static = python_speech_features.mfcc(
        samples, rate, 0.02, numcep=20, nfft=n_fft, lowfreq=100, ceplifter=0, winfunc=np.hamming
    )
    slopes = python_speech_features.delta(static, 2)
    ours = CepstralFeatures(rate, log_energy=True, **PLAIN).fit_transform([(samples, rate)])[0]
    np.testing.assert_allclose(
        ours, np.hstack([static, slopes, python_speech_features.delta(slopes, 2)]), atol=1e-3
    )


def test_presets(voices):
    for front_end, width in ((CepstralFeatures.larcher(), 32), (CepstralFeatures.mporas(), 57)):
        frames = front_end.fit_transform(voices.audio[:1])[0].frames
        assert frames.shape[1] == width
        np.testing.assert_allclose([frames.mean(axis=0) + 1, frames.std(axis=0)], 1, atol=1e-3)


def test_rasta_is_the_published_filter(voices):
    plain, filtered = (
        CepstralFeatures(deltas=0, rasta=on, **PLAIN).fit_transform(voices.audio[:1])[0].frames
        for on in (False, True)
    )
    padded = np.pad(plain, ((2, 2), (0, 0)), "edge")
    numerator = lfilter([0.2, 0.1, 0, -0.1, -0.2], 1, padded, axis=0)[4:]
    np.testing.assert_allclose(filtered, lfilter([1], [1, -0.98], numerator, axis=0), atol=1e-3)


def test_linear_filters_are_evenly_spaced():
    tone = (np.sin(2 * np.pi * 2050 * np.arange(8000) / 8000), 8000)
    front_end = CepstralFeatures(scale="linear", n_filters=25, n_cepstra=24, deltas=0, **PLAIN)
    cepstra = front_end.fit_transform([tone])[0].frames[10]
    log_energies = cepstra @ np.cos(np.pi * np.outer(np.arange(1, 25), np.arange(25) + 0.5) / 25)
    assert log_energies.argmax() == 12  # 2050 Hz is the middle of 100 to 4000.


def test_rate_is_the_lowest_and_at_most_16_khz(rng):
    noise = rng.normal(size=48_000)
    assert CepstralFeatures().fit([(noise, 48_000), (noise, 11_025)]).sample_rate_ == 11_025
    front_end = CepstralFeatures().fit([(noise, 48_000)])
    assert front_end.sample_rate_ == 16_000
    with pytest.raises(AudioError, match=r"recording 1 is sampled at 8000 Hz.*sample_rate=8000"):
        front_end.transform([(noise, 16_000), (noise, 8000)])


def test_sync_points_are_remapped_through_the_vad(rng):
    burst, pause = rng.normal(size=4000), rng.normal(0, 1e-4, 8000)
    samples = np.concatenate([pause, burst, pause, burst[:2400], pause])
    (utterance,) = CepstralFeatures().fit_transform(
        [Recording((samples, 8000), [2.0], free_speech=True)]
    )
    assert len(utterance) == pytest.approx(80, abs=3)
    assert utterance.sync_points == pytest.approx((50,), abs=2)
    assert utterance.free_speech


@pytest.mark.parametrize("points", [[9.0], [1.0, 0.5], [float("nan")], [-1]])
def test_impossible_sync_points_are_refused(voices, front_end, points):
    with pytest.raises(AudioError, match="recording 0 has sync points"):
        front_end.transform([Recording(voices.audio[0].source, points)])


def test_sync_points_are_found_in_synthetic_pauses(voices, front_end):
    takes = voices.audio[:8]
    found = front_end.find_sync_points(takes, 2)
    np.testing.assert_allclose(found, [take.sync_points for take in takes], atol=0.08)
    finder = CepstralFeatures(n_sync_points=7).fit(takes)
    assert [len(own.sync_points) for own in finder.transform([takes[0].source, takes[0]])] == [7, 2]


def test_sync_points_are_found_in_real_speech(corpora):
    takes = list(dict.fromkeys(load_protocol(corpora / "phrases/a").tests))[:150]
    found = CepstralFeatures().fit(takes).find_sync_points(takes, 2)
    assert np.mean(np.abs(np.subtract(found, [take.sync_points for take in takes])) < 0.15) > 0.8


@pytest.mark.parametrize(
    ("front_end", "named"),
    [
        (CepstralFeatures(n_cepstra=26), "n_cepstra"),
        (CepstralFeatures(high_frequency=5000), "high_frequency"),
        (LearnedFeatures(band=(0, 9000)), "band"),
    ],
)
def test_settings_that_cannot_work_are_named(voices, front_end, named):
    with pytest.raises(ValueError, match=named):
        front_end.fit(voices.audio[:1])


def test_learned_features_do_not_depend_on_threads_and_need_no_labels(voices):
    one, two = (LearnedFeatures(n_jobs=n_jobs).fit(voices.audio[:40]) for n_jobs in (1, 2))
    np.testing.assert_array_equal(one.voice_projection_, two.voice_projection_)
    np.testing.assert_array_equal(one.phrase_projection_, two.phrase_projection_)
    with pytest.raises(ValueError, match="under 5 s of speech"):
        LearnedFeatures().fit(voices.audio[:1])


@pytest.mark.parametrize("length", [1, 4, 13, 200])
@pytest.mark.parametrize("size", [3, 13, 61])
def test_running_filters_match_scipy(rng, length, size):
    values = rng.normal(size=length).round(1).astype("f4")
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(values, size // 2, "symmetric"), size)
    np.testing.assert_array_equal(running_maximum(values, size), maximum_filter1d(values, size))
    np.testing.assert_array_equal(running_median(values, size), np.median(windows, axis=1))
