"""The base of the front ends that run a pretrained network."""

import os
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.fft
import soxr
from sklearn.utils.validation import check_is_fitted

from sklearn_tdsv._audio.activity import Activity, detect_speech, loudness_weights
from sklearn_tdsv._audio.decoding import (
    check_speech_rate,
    load_speech,
    map_recordings,
    sample_rate_of,
)
from sklearn_tdsv._audio.front_end import FrontEnd
from sklearn_tdsv._audio.spectra import Framing, band_energies
from sklearn_tdsv._base.blas import single_threaded_blas
from sklearn_tdsv._base.parameters import N_JOBS, NON_NEGATIVE
from sklearn_tdsv._base.recording import Recording
from sklearn_tdsv._base.transformer import numbered_names
from sklearn_tdsv._base.utterance import Provenance, Utterance, fingerprint
from sklearn_tdsv._base.validation import as_recordings

_RANGE_DB, _MARGIN_SECONDS = 35, 0.05  # Of the speech that trimming keeps.
_WEIGHT_RANGE_DB, _LEAST_WEIGHT = (
    30,
    0.01,
)  # A frame weighs 1 at the loudest, and least this far down.
# Power near 6 kHz relative to 2 kHz: the first counts as telephone audio, the second as wide-band.
_HIGH_BAND_DB = (-55, -35)
_SAME_OUTPUT = 0.01  # The relative difference that two exports of one model may show.


def _probe(rate: int) -> np.ndarray:
    """Make a fixed second of a gliding voice in some noise."""
    seconds = np.arange(rate) / rate
    phase = 2 * np.pi * (110 * seconds + 40 * seconds**2)
    voice = sum(np.sin(k * phase) * (1.2 + np.sin(k + 9 * seconds)) / k for k in range(1, 20))
    return (0.1 * voice + 0.01 * np.sin(np.arange(rate) ** 2 % 9973)).astype(np.float32)


def _activity(samples: np.ndarray, rate: int) -> tuple[Activity, np.ndarray]:
    """Find the speech, and return the time of each frame too."""
    framing = Framing(rate, 0.025, 0.01, 0.97)
    energies = band_energies(
        samples, framing, loudness_weights(framing)[:, None].astype(np.float32)
    )
    return detect_speech(energies[:, 0], 0.01, _RANGE_DB), framing.centres(np.arange(len(energies)))


def _bandwidth(samples: np.ndarray, rate: int) -> float:
    """Return 4 kHz for telephone speech at any rate, 8 kHz for wide speech, or a value between."""
    size = rate // 50  # Under Hann's window, since Hamming's leaks more than the band may hold.
    frames = np.resize(samples, (max(len(samples) // size, 1), size))
    power = np.square(np.abs(scipy.fft.rfft(frames * np.hanning(size).astype("f4")))).sum(axis=0)
    frequencies = scipy.fft.rfftfreq(size, 1 / rate)
    low, high = (power[abs(frequencies - own) < 1250].sum() + 1e-30 for own in (2250, 5750))
    return float(np.interp(10 * np.log10(high / low), _HIGH_BAND_DB, (4000, 8000)))


class NeuralFrontEnd(FrontEnd):
    """It learns nothing, and keeps no weights: `fit` only notes what the model makes of a signal.

    So it pickles small, and a model that is not the one that it was fitted with is refused.
    """

    highest_rate = 16_000
    model: Any
    trim: bool
    _parameter_constraints: dict = {
        "model": [str, os.PathLike],
        "padding": [NON_NEGATIVE],
        "trim": ["boolean"],
        "n_jobs": N_JOBS,
    }
    stored_attributes = ("probe_", "fingerprint_")

    def network(self) -> Any:
        """Load the model, which has a `rate`, and is called on samples to give frames and times.

        Returns
        -------
        callable
        """
        raise NotImplementedError

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Load the model, and download it first if need be.

        Parameters
        ----------
        X, y : ignored

        Returns
        -------
        self
        """
        self._validate_params()
        self.probe_ = self._probed(self.network())
        settings = {
            name: own for name, own in self.get_params().items() if name not in ("model", "n_jobs")
        }
        # Only the signs of its largest values, so that rounding on another machine hardly matters.
        signs = np.sign(self.probe_) * (np.abs(self.probe_) > np.median(np.abs(self.probe_)))
        self.fingerprint_ = fingerprint(signs, repr(settings))
        return self

    def checked_network(self) -> Any:
        """Do as `network`, and refuse another model than the one that `fit` loaded.

        Returns
        -------
        callable
        """
        check_is_fitted(self)
        network = self.network()
        if not hasattr(network, "probed"):
            network.probed = self._probed(network)
        if network.probed.shape != self.probe_.shape or not (
            np.linalg.norm(network.probed - self.probe_)
            <= _SAME_OUTPUT * np.linalg.norm(self.probe_)
        ):
            raise ValueError(
                f"{self.model} is not the model that this front end was fitted with: its output on "
                "a fixed signal differs. Put that model back (see the TDSV_MODELS variable), or "
                "fit and enroll again."
            )
        return network

    def transform(self, X: Any) -> list[Utterance]:
        """Run the model on each recording, at whatever rate the model takes.

        Parameters
        ----------
        X : sequence of audio
            Paths, bytes, open files, ``(samples, sample_rate)`` pairs or `Recording` items.

        Returns
        -------
        list of Utterance
        """
        network = self.checked_network()
        front_end = Provenance(f"{type(self).__name__} {self.fingerprint_}", (self,))
        return map_recordings(
            partial(self._utterance, network, front_end), as_recordings(X), self.n_jobs
        )

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the dimensions of a frame.

        Parameters
        ----------
        input_features : ignored

        Returns
        -------
        ndarray of str objects
        """
        check_is_fitted(self)
        return numbered_names(self, len(self.probe_))

    def _probed(self, network: Any) -> np.ndarray:
        with single_threaded_blas():
            return network(_probe(network.rate))[0].mean(axis=0)

    def _utterance(self, network: Any, front_end: Provenance, recording: Recording) -> Utterance:
        rate = min(check_speech_rate(sample_rate_of(recording)), network.rate)
        samples = load_speech(recording, rate)
        if not samples.any():
            raise ValueError("is silent")
        activity, centres = _activity(samples, rate)
        first, last = centres[activity.is_speech][[0, -1]] + (-_MARGIN_SECONDS, _MARGIN_SECONDS)
        span = (
            slice(max(round(first * rate), 0), round(last * rate)) if self.trim else slice(0, None)
        )
        samples = samples[span]
        frames, times = self._run(
            network, soxr.resample(samples, rate, network.rate) if rate < network.rate else samples
        )
        found = Utterance(frames, free_speech=recording.free_speech, front_end=front_end)
        if times is None:
            bandwidth = np.full(1, _bandwidth(samples, rate), np.float32)
            return replace(found, columns={"bandwidth": bandwidth})
        times = times + span.start / rate
        loudness = np.clip(1 + activity.levels / _WEIGHT_RANGE_DB, 0, 1) * activity.is_speech
        weights = np.interp(times, centres, loudness).clip(_LEAST_WEIGHT).astype(np.float32)
        return replace(found, weights=weights, times=times)

    def _run(self, network: Any, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        return network(samples)
