"""The classical front end."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sklearn_tdsv._audio import cepstra
from sklearn_tdsv._audio.activity import Activity, detect_speech, find_pauses, loudness_weights
from sklearn_tdsv._audio.decoding import MAX_RATE, check_speech_rate, map_recordings
from sklearn_tdsv._audio.front_end import FrontEnd
from sklearn_tdsv._audio.spectra import Framing, band_energies, dct_matrix, filter_bank
from sklearn_tdsv._base.parameters import (
    COUNT,
    FRACTION,
    NON_NEGATIVE,
    POSITIVE,
    between,
    one_of,
)
from sklearn_tdsv._base.recording import Recording
from sklearn_tdsv._base.utterance import Provenance, Utterance, fingerprint
from sklearn_tdsv._base.validation import as_recordings

_NO_ENERGY = float(np.finfo(float).eps)  # Stands in for zero, as in python_speech_features.
# The other parameters only choose frames, or mark them.
_MEANING = (
    "scale",
    "n_cepstra",
    "n_filters",
    "low_frequency",
    "high_frequency",
    "window_length",
    "window_step",
    "preemphasis",
    "log_energy",
    "deltas",
    "rasta",
    "cmvn",
)


class CepstralFeatures(FrontEnd):
    """Turn audio into cepstral frames.

    Audio is mixed to mono, resampled and freed of DC. The defaults give MFCC 1 to 19 with two
    orders of deltas: 57 features.

    Parameters
    ----------
    sample_rate : int, default=None
        The rate to work at; by default the lowest in the training audio, at most 16 kHz.
        Audio at a lower rate is refused.
    scale : {"mel", "linear"}, default="mel"
        The spacing of the filters: MFCC or LFCC.
    n_cepstra : int, default=19
        Cepstra kept, from c1 on.
    n_filters : int, default=26
        Triangular filters.
    low_frequency, high_frequency : float, default=100 and None
        The band in Hz; None is half the rate.
    window_length, window_step : float, default=0.02 and 0.01
        The Hamming window, in seconds.
    preemphasis : float, default=0.97
        The factor of the first-order high-pass filter.
    log_energy : bool, default=False
        Put the frame's log energy before the cepstra.
    deltas : {0, 1, 2}, default=2
        Orders of deltas.
    rasta : bool, default=False
        RASTA-filter the static coefficients.
    vad : bool, default=True
        Keep only the frames that an energy detector calls speech.
    vad_range : float, default=30
        Speech lies within this many dB of its loudest part, and above the noise.
    cmvn : bool, default=True
        Normalise the mean and variance of each utterance's kept frames.
    n_sync_points : int, default=None
        For a recording with no sync points, find this many at the clearest pauses: the number
        of words less one. None finds none.
    n_jobs : int, default=None
        Threads; None takes as many as BLAS may use.

    Attributes
    ----------
    sample_rate_ : int
        The rate in use.

    Examples
    --------
    >>> from sklearn_tdsv.datasets import make_passphrases
    >>> audio = make_passphrases(n_speakers=1, n_phrases=1).audio
    >>> CepstralFeatures.larcher().fit_transform(audio)[0].frames.shape[1]
    32
    """

    _parameter_constraints: dict = {
        **FrontEnd._parameter_constraints,
        "scale": [one_of("mel", "linear")],
        **{name: [COUNT] for name in ("n_cepstra", "n_filters")},
        "low_frequency": [NON_NEGATIVE],
        "high_frequency": [POSITIVE, None],
        **{name: [POSITIVE] for name in ("window_length", "window_step", "vad_range")},
        "preemphasis": [FRACTION],
        **{name: ["boolean"] for name in ("log_energy", "rasta", "vad", "cmvn")},
        "deltas": [between(0, 2)],
        "n_sync_points": [COUNT, None],
    }
    stored_attributes = ("sample_rate_",)

    def __init__(
        self,
        sample_rate: int | None = None,
        *,
        scale: str = "mel",
        n_cepstra: int = 19,
        n_filters: int = 26,
        low_frequency: float = 100,
        high_frequency: float | None = None,
        window_length: float = 0.02,
        window_step: float = 0.01,
        preemphasis: float = 0.97,
        log_energy: bool = False,
        deltas: int = 2,
        rasta: bool = False,
        vad: bool = True,
        vad_range: float = 30,
        cmvn: bool = True,
        n_sync_points: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.sample_rate = sample_rate
        self.scale = scale
        self.n_cepstra = n_cepstra
        self.n_filters = n_filters
        self.low_frequency = low_frequency
        self.high_frequency = high_frequency
        self.window_length = window_length
        self.window_step = window_step
        self.preemphasis = preemphasis
        self.log_energy = log_energy
        self.deltas = deltas
        self.rasta = rasta
        self.vad = vad
        self.vad_range = vad_range
        self.cmvn = cmvn
        self.n_sync_points = n_sync_points
        self.n_jobs = n_jobs

    @property
    def fingerprint_(self) -> str:
        """A name for all that decides what a frame means."""
        return fingerprint(self.sample_rate_, *(getattr(self, name) for name in _MEANING))

    @classmethod
    def larcher(cls, **overrides: Any) -> Self:
        """Return Larcher's front end: 15 LFCC, log energy and their deltas, 32 features.

        Parameters
        ----------
        **overrides : dict
            Other parameters.

        Returns
        -------
        CepstralFeatures
        """
        return cls(scale="linear", n_cepstra=15, log_energy=True, deltas=1).set_params(**overrides)

    @classmethod
    def mporas(cls, **overrides: Any) -> Self:
        """Return Mporas's front end: 19 MFCC with RASTA and two orders of deltas, 57 features.

        Parameters
        ----------
        **overrides : dict
            Other parameters.

        Returns
        -------
        CepstralFeatures
        """
        return cls(rasta=True).set_params(**overrides)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the sample rate and build the filters.

        Parameters
        ----------
        X : sequence of audio
            Paths, bytes, open files, ``(samples, sample_rate)`` pairs or `Recording` items.
        y : ignored

        Returns
        -------
        self
        """
        self._validate_params()
        self._build_filters(self._choose_rate(as_recordings(X)))
        return self

    def restore(self) -> None:
        """Rebuild the filters once the estimator is read from a model file."""
        self._build_filters(check_speech_rate(min(self.sample_rate_, MAX_RATE)))

    def _build_filters(self, rate: int) -> None:
        high = self.high_frequency or rate / 2
        if not self.low_frequency < high <= rate / 2:
            raise ValueError(
                f"Need low_frequency < high_frequency <= {rate / 2:g} Hz, half the sample rate; "
                f"they are {self.low_frequency} and {high}."
            )
        if self.n_cepstra >= self.n_filters:
            raise ValueError(
                f"n_cepstra={self.n_cepstra} must be below n_filters={self.n_filters}."
            )
        self._framing = Framing(rate, self.window_length, self.window_step, self.preemphasis)
        filters = filter_bank(self._framing, self.scale, self.n_filters, self.low_frequency, high)
        # One product gives the filters, the frame's energy and its loudness.
        columns = [filters, np.ones(len(filters)), loudness_weights(self._framing)]
        self._bank = np.ascontiguousarray(np.column_stack(columns), np.float32)
        self.sample_rate_ = rate

    def transform(self, X: Any) -> list[Utterance]:
        """Compute the frames of each recording.

        Parameters
        ----------
        X : sequence of audio
            As for `fit`.

        Returns
        -------
        list of Utterance
            With sync points as indices into the kept frames.

        Raises
        ------
        AudioError
            Naming every recording that cannot be used.
        """
        check_is_fitted(self)
        front_end = Provenance(f"CepstralFeatures {self.fingerprint_}", (self,))
        return map_recordings(partial(self._utterance, front_end), as_recordings(X), self.n_jobs)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the features of a frame.

        Parameters
        ----------
        input_features : ignored

        Returns
        -------
        ndarray of str objects
        """
        check_is_fitted(self)
        static = ["log_energy"] * self.log_energy + [f"c{n + 1}" for n in range(self.n_cepstra)]
        orders = ("delta_" * order for order in range(self.deltas + 1))
        return np.array([prefix + name for prefix in orders for name in static], object)

    def find_sync_points(self, X: Any, n_sync_points: int) -> list[np.ndarray]:
        """Find word boundaries from the audio alone.

        Parameters
        ----------
        X : sequence of audio
            As for `fit`.
        n_sync_points : int
            Boundaries wanted in each recording.

        Returns
        -------
        list of ndarray of shape (n_sync_points,)
            Times in seconds.
        """
        check_is_fitted(self)
        return map_recordings(
            lambda recording: self._pauses(
                self._activity(self._energies(recording)), n_sync_points
            ),
            as_recordings(X),
            self.n_jobs,
        )

    def _load(self, recording: Recording, rate: int) -> np.ndarray:
        samples = super()._load(recording, rate)
        if not np.vdot(samples, samples):
            raise ValueError("is silent")
        return samples

    def _energies(self, recording: Recording) -> np.ndarray:
        return band_energies(self._load(recording, self.sample_rate_), self._framing, self._bank)

    def _activity(self, energies: np.ndarray) -> Activity:
        return detect_speech(energies[:, -1], self.window_step, self.vad_range)

    def _pauses(self, activity: Activity, n_pauses: int) -> np.ndarray:
        return self._framing.centres(find_pauses(activity, self.window_step, n_pauses))

    def _utterance(self, front_end: Provenance, recording: Recording) -> Utterance:
        energies = self._energies(recording)
        logs = np.log(np.maximum(energies, _NO_ENERGY))
        static = logs[:, :-2] @ dct_matrix(logs.shape[1] - 2, self.n_cepstra + 1)
        static[:, 0] = logs[:, -2]
        static = np.ascontiguousarray(static[:, 0 if self.log_energy else 1 :])
        parts = [cepstra.rasta(static) if self.rasta else static]
        for _ in range(self.deltas):
            parts.append(cepstra.deltas(parts[-1]))
        frames = np.concatenate(parts, axis=1)

        kept = np.arange(len(frames))
        seconds: Any = recording.sync_points
        if self.vad or self.n_sync_points:
            activity = self._activity(energies)
            if self.n_sync_points and not (seconds or recording.free_speech):
                seconds = self._pauses(activity, self.n_sync_points)
            if self.vad:
                kept = kept[activity.is_speech]
                frames = frames.take(kept, axis=0)
        times = self._framing.centres(kept)
        points = np.searchsorted(times, seconds).tolist() if len(seconds) else ()
        frames = cepstra.normalize(frames) if self.cmvn else frames
        return Utterance(
            frames, tuple(points), recording.free_speech, times=times, front_end=front_end
        )
