"""The step that marks how common each frame is in the background."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from sklearn_tdsv._base.parameters import COUNT, N_JOBS
from sklearn_tdsv._base.threads import map_items, map_pieces
from sklearn_tdsv._base.transformer import SequenceTransformer, numbered_names
from sklearn_tdsv._base.utterance import Provenance, check_front_end, fingerprint
from sklearn_tdsv._base.validation import check_stored_array
from sklearn_tdsv._template.codebook import commonness, train_codebook
from sklearn_tdsv._template.spaces import EmbeddedUtterance, check_embedded


class CodebookNormalizer(SequenceTransformer):
    """Mark how common each embedded frame is in the background, so that it counts for less.

    Two frames that resemble each other only as much as they resemble everybody are no evidence.
    The background is kept as cluster centres, never as frames.

    Parameters
    ----------
    n_codes : int, default=512
        Centres in each space; never more than one for ten frames.
    random_state : int, RandomState or None, default=0
        Seeds the clustering.
    n_jobs : int, default=None
        Threads; None takes as many as BLAS may use.

    Attributes
    ----------
    voice_codes_, phrase_codes_ : ndarray of shape (n_codes, n_dimensions)

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_tdsv import LearnedFeatures
    >>> from sklearn_tdsv.datasets import make_passphrases
    >>> data = make_passphrases(n_speakers=3, n_phrases=2)
    >>> front_end = make_pipeline(LearnedFeatures(), CodebookNormalizer())
    >>> utterance = front_end.fit_transform(data.audio, data.speakers)[0]
    >>> bool(0 < utterance.voice.commonness.mean() < 1)
    True
    """

    _parameter_constraints: dict = {
        "n_codes": [COUNT],
        "random_state": ["random_state"],
        "n_jobs": N_JOBS,
    }
    stored_attributes = ("voice_codes_", "phrase_codes_", "front_end_")

    def __init__(
        self, n_codes: int = 512, *, random_state: Any = 0, n_jobs: int | None = None
    ) -> None:
        self.n_codes = n_codes
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the background's frames.

        Parameters
        ----------
        X : sequence of EmbeddedUtterance
            Background speech.
        y : ignored

        Returns
        -------
        self
        """
        self._validate_params()
        utterances = check_embedded(X)
        if not any(map(len, utterances)):
            raise ValueError("X holds no speech.")
        self.front_end_ = check_front_end(utterances, None)
        seed = check_random_state(self.random_state).randint(2**31)

        def codes(space: str) -> np.ndarray:
            vectors = np.concatenate(
                [getattr(utterance, space).vectors for utterance in utterances]
            )
            return train_codebook(vectors, self.n_codes, np.random.default_rng(seed))

        self.voice_codes_, self.phrase_codes_ = map_pieces(
            codes, ["voice", "phrase"], self.n_jobs, local=True
        )
        self.restore()
        return self

    def restore(self) -> None:
        """Check the codes, and derive their fingerprint."""
        for codes in (self.voice_codes_, self.phrase_codes_):
            check_stored_array(codes, None, None)
        self.fingerprint_ = fingerprint(self.voice_codes_, self.phrase_codes_)

    def transform(self, X: Any) -> list[EmbeddedUtterance]:
        """Set the commonness of every frame.

        Parameters
        ----------
        X : sequence of EmbeddedUtterance
            From the `LearnedFeatures` that the background went through.

        Returns
        -------
        list of EmbeddedUtterance
        """
        check_is_fitted(self)
        utterances = check_embedded(X)
        check_front_end(utterances, self.front_end_)
        front_end = self.provenance_after(utterances[0].front_end or self.front_end_)
        return map_items(partial(self._mark, front_end), utterances, self.n_jobs)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the dimensions of the voice space, which this step leaves as they are.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Their names so far.

        Returns
        -------
        ndarray of str objects
        """
        check_is_fitted(self)
        if input_features is None:
            return numbered_names(self, self.voice_codes_.shape[1])
        return np.asarray(input_features, object)

    def provenance_after(self, earlier: Provenance | None) -> Provenance:
        """Return the mark for utterances that come with the `earlier` one."""
        key, steps = (earlier.key, earlier.steps) if earlier else ("unknown", ())
        return Provenance(
            f"{key} > CodebookNormalizer {self.fingerprint_}", steps and (*steps, self)
        )

    def _mark(self, front_end: Provenance, utterance: EmbeddedUtterance) -> EmbeddedUtterance:
        columns = {
            **utterance.columns,
            "voice_commonness": commonness(utterance.voice.vectors, self.voice_codes_),
            "phrase_commonness": commonness(utterance.phrase.vectors, self.phrase_codes_),
        }
        return replace(utterance, columns=columns, front_end=front_end)
