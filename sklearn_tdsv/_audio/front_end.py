"""The base of the transformers that take audio."""

from typing import Any

import numpy as np

from sklearn_tdsv._audio.decoding import (
    check_speech_rate,
    load_speech,
    map_recordings,
    sample_rate_of,
)
from sklearn_tdsv._base.errors import AudioError
from sklearn_tdsv._base.parameters import N_JOBS, SAMPLE_RATE
from sklearn_tdsv._base.recording import Recording
from sklearn_tdsv._base.transformer import SequenceTransformer
from sklearn_tdsv._base.validation import as_recordings

HIGHEST_DEFAULT_RATE = 16_000


def _usable_rate(recording: Recording) -> int:
    return check_speech_rate(sample_rate_of(recording))


class FrontEnd(SequenceTransformer):
    """A transformer from audio to utterances."""

    drops_non_speech = False  # Whether silence and steady noise give an utterance of no frames.
    highest_rate = 0  # If not 0, each recording is read at its own rate, up to this one.
    sample_rate: int | None
    n_jobs: int | None
    _parameter_constraints: dict = {
        "sample_rate": SAMPLE_RATE,
        "n_jobs": N_JOBS,
    }

    def fit_transform(self, X: Any, y: Any = None, **labels: Any) -> Any:
        """Fit, then transform the same audio; a generator or a stream is read only once.

        Parameters
        ----------
        X, y, **labels
            As for `fit`.

        Returns
        -------
        list
            As `transform` returns it.
        """
        recordings = as_recordings(X)
        return self.fit(recordings, y, **labels).transform(recordings)

    def _choose_rate(self, recordings: list[Recording]) -> int:
        if self.sample_rate:
            return int(self.sample_rate)
        try:
            return min(HIGHEST_DEFAULT_RATE, *map_recordings(_usable_rate, recordings, n_jobs=1))
        except AudioError as error:
            in_headers = error
        # Headers show only some faults. Decode everything, so that one error names them all.
        map_recordings(
            lambda item: len(self._load(item, min(_usable_rate(item), HIGHEST_DEFAULT_RATE))),
            recordings,
            self.n_jobs,
        )
        raise in_headers

    def _load(self, recording: Recording, rate: int) -> np.ndarray:
        return load_speech(recording, rate)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        return tags
