"""The front end of the default system, learned from background speech."""

from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from sklearn_tdsv._audio.decoding import LOWEST_RATE, MAX_RATE, load_speech, map_recordings
from sklearn_tdsv._audio.front_end import FrontEnd
from sklearn_tdsv._base.batches import unit_rows
from sklearn_tdsv._base.blas import single_threaded_blas
from sklearn_tdsv._base.parameters import COUNT, between
from sklearn_tdsv._base.recording import Recording
from sklearn_tdsv._base.transformer import numbered_names
from sklearn_tdsv._base.utterance import Provenance, fingerprint
from sklearn_tdsv._base.validation import as_recordings, check_stored_array, label_codes
from sklearn_tdsv._template.colouration import colouration
from sklearn_tdsv._template.projection import Excerpt, learn_projections, make_excerpt
from sklearn_tdsv._template.spaces import EmbeddedUtterance
from sklearn_tdsv._template.trajectories import BACKWARD_SIGNS, N_INPUTS, Analyser

_EXCERPT_SECONDS = 4
_LEAST_FRAMES = N_INPUTS


def make_analyser(rate: int, band: Any) -> Analyser:
    """Check the band against the rate."""
    if not LOWEST_RATE <= rate <= MAX_RATE:
        raise ValueError(f"sample_rate is {rate}; it must be from {LOWEST_RATE} to {MAX_RATE}.")
    edges = tuple(map(float, band or (20, rate / 2)))
    if len(edges) != 2 or not 0 <= edges[0] <= edges[1] - 1000 <= rate / 2 - 1000:
        raise ValueError(f"band must span at least 1000 Hz between 0 and {rate / 2:g}, not {band}.")
    return Analyser(int(rate), (edges[0], edges[1]))


class LearnedFeatures(FrontEnd):
    """Turn audio into frames in two learned spaces: one for the voice, one for the words.

    Fine cepstra and their course over 150 ms are projected twice. The voice projection ignores
    what changes between simulated sessions, so it needs no labels and no repeated phrase. The
    phrase projection ignores what changes between speakers saying the same words.

    Parameters
    ----------
    sample_rate : int, default=None
        The rate to work at; by default the lowest in the training audio, at most 16 kHz.
        Audio at a lower rate is refused.
    band : (float, float), default=None
        The frequencies to use, in Hz; by default from 20 to half the rate.
    n_phrase_components : int, default=48
        Dimensions of the phrase space. The voice space has 240.
    max_excerpts : int, default=2000
        Learn from about this many excerpts of up to 4 s, which bounds time and memory.
    random_state : int, RandomState or None, default=0
        Seeds the choice of excerpts and their augmentation.
    n_jobs : int, default=None
        Threads; None takes as many as BLAS may use.

    Attributes
    ----------
    sample_rate_ : int
    mean_ : ndarray of shape (240,)
    voice_projection_ : ndarray of shape (240, 240)
    phrase_projection_ : ndarray of shape (240, n_phrase_components)

    Examples
    --------
    >>> from sklearn_tdsv.datasets import make_passphrases
    >>> data = make_passphrases(n_speakers=3, n_phrases=2)
    >>> features = LearnedFeatures().fit(data.audio, data.speakers, phrases=data.phrases)
    >>> features.transform(data.audio[:1])[0].phrase.vectors.shape[1]
    48
    """

    _parameter_constraints: dict = {
        **FrontEnd._parameter_constraints,
        "band": [tuple, list, None],
        "n_phrase_components": [between(1, N_INPUTS)],
        "max_excerpts": [COUNT],
        "random_state": ["random_state"],
    }
    stored_attributes = (
        "sample_rate_",
        "band_",
        "mean_",
        "voice_projection_",
        "phrase_projection_",
    )
    drops_non_speech = True

    def __init__(
        self,
        sample_rate: int | None = None,
        *,
        band: tuple[float, float] | None = None,
        n_phrase_components: int = 48,
        max_excerpts: int = 2000,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.sample_rate = sample_rate
        self.band = band
        self.n_phrase_components = n_phrase_components
        self.max_excerpts = max_excerpts
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def provenance_(self) -> Provenance:
        """The mark that this front end puts on its utterances."""
        return Provenance(f"LearnedFeatures {self.fingerprint_}", (self,))

    def fit(self, X: Any, y: Any = None, *, phrases: Any = None) -> Self:
        """Learn both projections.

        Parameters
        ----------
        X : sequence of audio
            Background speech: paths, bytes, open files, ``(samples, sample_rate)`` pairs or
            `Recording` items.
        y : array-like of shape (n_recordings,), default=None
            Who speaks in each. By default each recording is taken for another speaker.
        phrases : array-like of shape (n_recordings,), default=None
            What each says; None or "" where that is unknown. With no labels at all, recordings
            that sound alike are taken for the same phrase.

        Returns
        -------
        self
        """
        self._validate_params()
        recordings = as_recordings(X)
        speakers = label_codes(y, "y", len(recordings))
        speakers = np.where(speakers < 0, len(speakers) + np.arange(len(speakers)), speakers)
        phrase_codes = label_codes(phrases, "phrases", len(recordings))
        analyser = make_analyser(self._choose_rate(recordings), self.band)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        chosen = set(rng.permutation(len(recordings))[: self.max_excerpts].tolist())
        seeds = {id(recordings[at]): rng.integers(2**31) for at in sorted(chosen)}
        most_each = -(-self.max_excerpts // len(chosen))

        def excerpts_of(recording: Recording) -> list[Excerpt]:
            own_rng = np.random.default_rng(seeds[id(recording)])
            samples = load_speech(recording, analyser.rate)
            pieces = np.array_split(samples, -(-len(samples) // (_EXCERPT_SECONDS * analyser.rate)))
            picked = np.sort(own_rng.permutation(len(pieces))[:most_each])
            return list(
                filter(None, (make_excerpt(pieces[at], analyser, own_rng) for at in picked))
            )

        found = map_recordings(
            lambda item: excerpts_of(item) if id(item) in seeds else [], recordings, self.n_jobs
        )
        excerpts = [excerpt for own in found for excerpt in own]
        if sum(len(excerpt.original) for excerpt in excerpts) < _LEAST_FRAMES:
            raise ValueError("X holds under 5 s of speech; a background needs minutes.")
        counts = np.array([len(own) for own in found])
        phrase_codes[counts > 1] = -1  # Part of a long recording is not its phrase.
        with single_threaded_blas() as n_threads:
            self.mean_, self.voice_projection_, self.phrase_projection_ = learn_projections(
                excerpts,
                np.repeat(speakers, counts),
                np.repeat(phrase_codes, counts),
                self.n_phrase_components,
                rng,
                self.n_jobs or n_threads,
            )
        self.sample_rate_, self.band_ = analyser.rate, analyser.band
        self.restore()
        return self

    def restore(self) -> None:
        """Check the projections, and derive the analysis and their fingerprint."""
        arrays = self.mean_, self.voice_projection_, self.phrase_projection_
        shapes = (N_INPUTS,), (N_INPUTS, N_INPUTS), (N_INPUTS, self.n_phrase_components)
        for array, shape in zip(arrays, shapes, strict=True):
            check_stored_array(array, *shape)
        self.analyser_ = make_analyser(self.sample_rate_, self.band_)
        self.fingerprint_ = fingerprint(self.sample_rate_, *self.band_, *arrays)

    def transform(self, X: Any) -> list[EmbeddedUtterance]:
        """Embed the speech frames of each recording.

        Parameters
        ----------
        X : sequence of audio
            As for `fit`.

        Returns
        -------
        list of EmbeddedUtterance
            Silence, steady noise and tones give one with no frames.

        Raises
        ------
        AudioError
            Naming every recording that cannot be used.
        """
        check_is_fitted(self)
        return map_recordings(self._embed, as_recordings(X), self.n_jobs)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the dimensions of the voice space.

        Parameters
        ----------
        input_features : ignored

        Returns
        -------
        ndarray of str objects
        """
        check_is_fitted(self)
        return numbered_names(self, N_INPUTS)

    def _embed(self, recording: Recording) -> EmbeddedUtterance:
        analyser = self.analyser_
        energies = analyser.energies(load_speech(recording, analyser.rate))
        speech = analyser.find_speech(energies)
        trajectories = analyser.trajectories(energies, speech)
        inputs = trajectories - self.mean_
        backward = trajectories * BACKWARD_SIGNS - self.mean_
        unknown = np.zeros(len(inputs), np.float32)  # Until `CodebookNormalizer` sets it.
        return EmbeddedUtterance(
            unit_rows(inputs @ self.voice_projection_),
            free_speech=recording.free_speech,
            weights=speech.weights,
            times=analyser.times(speech.kept),
            columns={
                "phrase": unit_rows(inputs @ self.phrase_projection_),
                "backward": unit_rows(backward @ self.phrase_projection_),
                "voice_commonness": unknown,
                "phrase_commonness": unknown,
                "snr": np.full(len(inputs), speech.snr, np.float32),
                "colouration": np.full(len(inputs), colouration(analyser, energies, speech), "f4"),
            },
            front_end=self.provenance_,
        )
