"""The pass-phrase HMM on top of the speaker GMM: Larcher's layer 3."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from sklearn_tdsv._base.blas import single_threaded_blas
from sklearn_tdsv._base.layers import layer_of
from sklearn_tdsv._base.packed import PackedUtterances
from sklearn_tdsv._base.parameters import COUNT, FRACTION, WHOLE
from sklearn_tdsv._base.speaker_model import SpeakerModel
from sklearn_tdsv._base.utterance import Utterance, check_front_end, takes_among
from sklearn_tdsv._gmm import hmm
from sklearn_tdsv._gmm.bank import NO_STATE_MEANS, Recipe, frame_cuts
from sklearn_tdsv._gmm.lanes import padded
from sklearn_tdsv._gmm.map_model import MAPSpeakerModel
from sklearn_tdsv._gmm.mixture import Mixture
from sklearn_tdsv._gmm.ubm import DEFAULT_N_TOP, find_top

# The segments usually settle in a few rounds. The limit stops two that keep replacing each other.
_MOST_SEGMENTATIONS = 30


def _train_states(
    ubm: Mixture,
    speaker: Mixture,
    label: Any,
    speech: Sequence[Utterance],
    *,
    n_states: int,
    constrained: bool,
    adapt_means: bool,
    **settings: Any,
) -> tuple[np.ndarray, ...]:
    takes = takes_among(speech, label)
    cuts = [frame_cuts(take, constrained) for take in takes]
    n_points = sorted({len(own) - 2 for own in cuts})
    if len(n_points) > 1:
        raise ValueError(
            f"The takes of model {label!r} have unequal numbers of sync points: {n_points}."
        )
    if n_points[0] >= n_states:
        raise ValueError(f"Model {label!r} has {n_points[0]} sync points; n_states must be higher.")
    trained, states = hmm.train_hmm(
        speaker,
        [take.frames for take in takes],
        cuts,
        n_states=n_states,
        max_iter=_MOST_SEGMENTATIONS,
        **settings,
    )
    ratios = np.ones((len(speaker.weights), padded(n_states)), np.float32)
    ratios[:, : trained.ratios.shape[1]] = trained.ratios
    state_cuts = np.zeros(n_states + 2, np.int64)
    state_cuts[: 1 + len(trained.state_cuts)] = [len(trained.state_cuts), *trained.state_cuts]
    if not adapt_means:
        return ratios, state_cuts, *NO_STATE_MEANS
    frames = np.concatenate([take.frames for take in takes])
    moved, rows = hmm.adapt_state_means(speaker, frames, states, ubm.centre, settings["relevance"])
    state_rows = np.zeros((n_states * moved.shape[1], padded(rows.shape[2])), np.float32)
    state_rows[: moved.size, : rows.shape[2]] = np.concatenate(rows)
    row_of = np.full(ratios.shape, -1, np.int32)
    row_of[moved, np.arange(len(moved))[:, None]] = np.arange(moved.size).reshape(moved.shape)
    return ratios, state_cuts, state_rows, row_of


class SCHMMPassphraseScorer(MAPSpeakerModel):
    """Larcher's verifier: a semi-continuous HMM of the pass-phrase over the speaker's GMM.

    The states share the speaker's Gaussians and differ in their weights. `score_parts` gives
    the log-likelihood ratios of the two layers, GMM then HMM, and the score mixes them by Eq. 5.
    Utterances marked `free_speech` train the GMM only. In a Pipeline it may follow a
    `MAPSpeakerModel`, whose adaptation then makes the GMM; `n_top` stays this step's own.

    Parameters
    ----------
    n_states : int, default=20
        States to start from; never more than the shortest take has frames.
    hmm_weight : float, default=0.8
        The lambda of Eq. 5. It can be changed without fitting again.
    ubm : UBMTransformer or FrozenEstimator, default=None
        As for `MAPSpeakerModel`.
    relevance_factor : float, default=14
        The r of Eq. 2, for both layers.
    min_state_frames : int, default=2
        A state that gets fewer frames a take is removed.
    constrained : bool, default=True
        Tie the path to the utterances' sync points, in training and in test. A test with another
        number of them than its model, or a model with none, is decoded freely.
    adapt_state_means : bool, default=False
        Adapt each state's means as well as its weights. That is HiLAM, the baseline of RSR2015.
    speaker_model : MAPSpeakerModel, default=None
        Make the GMM with its `relevance_factor`, `adapt_weights` and `adapt_variances`, in place of
        this estimator's own.
    adapt_weights, adapt_variances, n_top, n_jobs
        As for `MAPSpeakerModel`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_models,)
        The labels, sorted.
    n_states_ : ndarray of shape (n_models,)
        The states that each model kept.
    state_weights_ : list of ndarray of shape (n_states, n_components)
    weights_, means_, covariances_ : ndarray
        The speaker GMMs, as for `MAPSpeakerModel`.
    n_features_in_ : int

    Examples
    --------
    >>> from sklearn.frozen import FrozenEstimator
    >>> from sklearn_tdsv import UBMTransformer
    >>> rng = np.random.default_rng(0)
    >>> def say(*sounds):
    ...     return np.concatenate([rng.normal(sound, size=(30, 2)) for sound in sounds])
    >>> ubm = FrozenEstimator(UBMTransformer(n_components=8).fit([say(-4, 0, 4, 0, -4, 4)]))
    >>> scorer = SCHMMPassphraseScorer(n_states=3, ubm=ubm).enroll([say(-4, 0, 4)], ["alice"])
    >>> scorer.score_trials([say(-4, 0, 4), say(4, 0, -4)], ["alice", "alice"]) > 0
    array([ True, False])
    """

    _parameter_constraints: dict = {
        **MAPSpeakerModel._parameter_constraints,
        "n_states": [COUNT],
        "hmm_weight": [FRACTION],
        "min_state_frames": [WHOLE],
        "constrained": ["boolean"],
        "adapt_state_means": ["boolean"],
        "speaker_model": [MAPSpeakerModel, None],
    }
    part_names = ("gmm", "hmm")
    mixing_parameters = ("hmm_weight",)

    def __init__(
        self,
        n_states: int = 20,
        hmm_weight: float = 0.8,
        ubm: Any = None,
        *,
        relevance_factor: float = 14,
        min_state_frames: int = 2,
        constrained: bool = True,
        adapt_state_means: bool = False,
        speaker_model: MAPSpeakerModel | None = None,
        adapt_weights: bool = False,
        adapt_variances: bool = False,
        n_top: int | None = DEFAULT_N_TOP,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            ubm,
            relevance_factor,
            adapt_weights=adapt_weights,
            adapt_variances=adapt_variances,
            n_top=n_top,
            n_jobs=n_jobs,
        )
        self.n_states = n_states
        self.hmm_weight = hmm_weight
        self.min_state_frames = min_state_frames
        self.constrained = constrained
        self.adapt_state_means = adapt_state_means
        self.speaker_model = speaker_model

    @property
    def n_states_(self) -> np.ndarray:
        """The states that each model kept."""
        return np.array([self._hmm(label).state_cuts[-1] for label in self.classes_.tolist()])

    @property
    def state_weights_(self) -> list[np.ndarray]:
        """The mixture weights of each model's states."""
        labels = self.classes_.tolist()
        return [self._hmm(label).ratios.T * self._speaker(label).weights for label in labels]

    def align(self, X: Any, claims: Any) -> list[hmm.Alignment]:
        """Find each utterance's Viterbi path through its claimed model.

        Parameters
        ----------
        X : sequence of utterances
            The test speech.
        claims : array-like of shape (n_utterances,)
            The claimed model of each.

        Returns
        -------
        list of Alignment
        """
        check_is_fitted(self)
        batch = self.check_input(X, reset=False)
        check_front_end(batch, self.front_end_)
        labels = np.asarray(claims).tolist()
        if np.shape(labels) != (len(batch),):
            raise ValueError(f"claims must hold one label for each of the {len(batch)} utterances.")
        top = find_top(self.ubm_, batch, self.n_top or len(self.ubm_.weights), self.n_jobs)
        alignments = []
        with single_threaded_blas():
            for utterance, components, label in zip(
                batch, np.split(top.components, batch.offsets[1:-1]), labels, strict=True
            ):
                ratios, state_cuts = self._hmm(label)
                densities = self._speaker(label).log_densities(utterance.frames)
                shares = hmm.posteriors(np.take_along_axis(densities, components, axis=1))
                factors, arrays = ratios[components], self._arrays(label)
                if arrays.row_of.size:
                    centred = np.c_[np.ones(len(shares)), utterance.frames - self.ubm_.centre]
                    gains = centred @ arrays.state_rows[:, : centred.shape[1]].T
                    rows = arrays.row_of[components, : ratios.shape[1]]
                    gains = gains[np.arange(len(rows))[:, None, None], rows]
                    factors = factors * np.exp(np.where(rows >= 0, gains, 0))
                emissions = np.log(np.einsum("tk,tks->ts", shares, factors))
                cuts = frame_cuts(utterance, self.constrained)
                alignments.append(hmm.viterbi(emissions, cuts, state_cuts)[1])
        return alignments

    def after(self, earlier: SpeakerModel) -> Self:
        """Return one estimator that does what this one does after another in a Pipeline.

        Parameters
        ----------
        earlier : MAPSpeakerModel
            The step before.

        Returns
        -------
        SCHMMPassphraseScorer
        """
        if type(earlier) is not MAPSpeakerModel:
            raise ValueError(f"{type(self).__name__} cannot follow {type(earlier).__name__}.")
        twin = copy.copy(self)
        twin.ubm, twin.speaker_model = self.ubm or earlier.ubm, clone(earlier).set_params(ubm=None)
        return twin

    def check_input(self, X: Any, *, reset: bool) -> PackedUtterances:
        """Take the speech from the scores of a `MAPSpeakerModel`, if that is the step before."""
        layer = layer_of(X) if self._takes_layer(X) else None
        if reset:
            self.speaker_model_ = layer.model.with_models({}) if layer else None
        batch = super().check_input(layer.input if layer else X, reset=reset)
        if reset and batch.is_table and self.n_states > 1:
            warnings.warn(
                "X is a table, so each utterance is one frame and each model gets one state. If it "
                "holds a MAPSpeakerModel's scores, put no other step between the two.",
                stacklevel=4,
            )
        return batch

    def learn_background(self, data: PackedUtterances, speakers: np.ndarray | None) -> None:
        """Take the UBM of the `MAPSpeakerModel` before, or else find one as that would."""
        if self.speaker_model_ is None:
            super().learn_background(data, speakers)
        else:
            self.set_up(data)

    def set_up(self, data: PackedUtterances) -> None:
        """Take the UBM from the steps before, or the frozen one."""
        if self.speaker_model_ is None:
            super().set_up(data)
        elif self.ubm is None:
            self.ubm_, self.front_end_ = self.speaker_model_.ubm_, self.speaker_model_.front_end_
        else:
            raise ValueError("The UBM is given twice: by `ubm=` and by the step before. Keep one.")

    def _takes_layer(self, X: Any) -> bool:
        return (layer := layer_of(X)) is not None and type(layer.model) is MAPSpeakerModel

    def combine(self, parts: Mapping[str, np.ndarray]) -> np.ndarray:
        """Mix the two layers by Eq. 5."""
        if not 0 <= self.hmm_weight <= 1:
            raise ValueError(f"hmm_weight must be between 0 and 1, not {self.hmm_weight}.")
        return self.hmm_weight * parts["hmm"] + (1 - self.hmm_weight) * parts["gmm"]

    def evidence(self, parts: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Take Eq. 5 for the voice, and what the states add to the GMM for the phrase."""
        return {"voice": self.combine(parts), "phrase": parts["hmm"] - parts["gmm"]}

    def _hmm(self, label: Any) -> hmm.PassphraseHMM:
        _, ratios, row, *_ = self._arrays(label)
        state_cuts = row[1 : 1 + row[0]]
        return hmm.PassphraseHMM(ratios[:, : state_cuts[-1]], state_cuts)

    def _recipe(self) -> Recipe:
        train_states = partial(
            _train_states,
            n_states=self.n_states,
            constrained=self.constrained,
            adapt_means=self.adapt_state_means,
            relevance=self.relevance_factor,
            min_frames=self.min_state_frames,
        )
        second_layer = getattr(self, "speaker_model_", None) or self.speaker_model or self
        return MAPSpeakerModel._recipe(second_layer)._replace(train_states=train_states)
