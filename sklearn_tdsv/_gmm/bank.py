"""GMM speaker models in the form that the scoring kernel takes: trained, stacked and scored."""

import math
from collections.abc import Iterator, MutableMapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sklearn_tdsv._base.batches import offsets_of
from sklearn_tdsv._base.packed import PackedUtterances
from sklearn_tdsv._base.utterance import Utterance
from sklearn_tdsv._gmm import mixture
from sklearn_tdsv._gmm.lanes import WIDTH
from sklearn_tdsv._gmm.mixture_kernels import aligned_zeros
from sklearn_tdsv._gmm.scoring_kernels import score_claims
from sklearn_tdsv._gmm.ubm import find_top
from sklearn_tdsv._gmm.ubm_utterances import UBMUtterances

NO_STATE_MEANS = np.zeros((0, 0), np.float32), np.zeros((0, 0), np.int32)


class ModelArrays(NamedTuple):
    """One model, or a stack of them, as `score_claims` takes it."""

    corrections: np.ndarray
    ratios: np.ndarray
    state_cuts: np.ndarray
    state_rows: np.ndarray
    row_of: np.ndarray


class Bank(MutableMapping[Any, ModelArrays]):
    """Models by label, stacked for the kernel, with spare slots so that adding copies no other."""

    def __init__(self, n_expected: int) -> None:
        self.arrays = ModelArrays(*np.zeros((len(ModelArrays._fields), 0)))
        self.slots: dict[Any, int] = {}
        self._free_slots: list[int] = []
        self._n_expected = n_expected

    def __len__(self) -> int:
        return len(self.slots)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.slots)

    def __contains__(self, label: Any) -> bool:
        return label in self.slots

    def __getitem__(self, label: Any) -> ModelArrays:
        return ModelArrays(*(stack[self.slots[label]].copy() for stack in self.arrays))

    def __delitem__(self, label: Any) -> None:
        self._free_slots.append(self.slots.pop(label))

    def __setitem__(self, label: Any, model: ModelArrays) -> None:
        if not len(self.arrays.corrections):
            self.arrays = ModelArrays(*(part[None][:0] for part in model))
        if any(old.shape[1:] != new.shape for old, new in zip(self.arrays, model, strict=True)):
            raise ValueError(
                "Parameters changed the size of a model since the first enrollment; refit."
            )
        if label in self:
            del self[label]
        if not self._free_slots or not self.arrays.corrections.flags.writeable:
            self._grow()
        self.slots[label] = slot = self._free_slots.pop()
        for stack, part in zip(self.arrays, model, strict=True):
            stack[slot] = part

    def _grow(self) -> None:
        capacity = len(self.arrays.corrections)
        more = max(self._n_expected - capacity, capacity // 2, 1)
        shapes = [(capacity + more, *old.shape[1:]) for old in self.arrays]
        grown = [
            aligned_zeros(1, math.prod(own)).reshape(own)
            if old.dtype == np.float32
            else np.zeros(own, old.dtype)
            for old, own in zip(self.arrays, shapes, strict=True)
        ]
        for old, new in zip(self.arrays, grown, strict=True):
            new[:capacity] = old
        self.arrays = ModelArrays(*grown)
        self._free_slots += reversed(range(capacity, capacity + more))


def frame_cuts(utterance: Utterance, constrained: bool) -> np.ndarray:
    """Return the first frame of each segment, and the end of the last."""
    return np.array([0, *(utterance.sync_points if constrained else ()), len(utterance)])


def score_task(
    ubm: mixture.Mixture,
    bank: ModelArrays,
    n_top: int,
    constrained: bool,
    task: tuple[PackedUtterances, list[np.ndarray]],
) -> np.ndarray:
    """Score some utterances, each against the models in its slots, in one kernel call."""
    batch, slots = task
    if isinstance(batch, UBMUtterances) and batch.top.components.shape[1] == n_top:
        top = batch.top
    else:
        top = find_top(ubm, batch, n_top, n_jobs=1)
    cuts = [frame_cuts(utterance, constrained) for utterance in batch]
    claims = np.concatenate(slots)
    scores = np.empty((len(claims), 2 if bank.ratios.shape[2] else 1))
    score_claims(
        batch.frames,
        ubm.centre,
        *top,
        batch.offsets,
        np.concatenate(cuts),
        offsets_of(cuts),
        claims,
        offsets_of(slots),
        *bank,
        tuple(range(bank.corrections.shape[2] // WIDTH)),
        scores,
    )
    return scores


class Recipe(NamedTuple):
    """How to train a model's two layers. Workers get this, and not the estimator with its bank."""

    adapt: Any
    train_states: Any


def no_states(
    ubm: mixture.Mixture, speaker: mixture.Mixture, label: Any, speech: Sequence[Utterance]
) -> tuple[np.ndarray, ...]:
    """Stand in for the third layer in a model that has none."""
    return np.zeros((len(speaker.weights), 0), np.float32), np.zeros(0, np.int64), *NO_STATE_MEANS


def train_model(
    ubm: mixture.Mixture, recipe: Recipe, model: tuple[Any, list[Utterance]]
) -> ModelArrays:
    """Train both layers of one labelled model."""
    label, speech = model
    speaker = recipe.adapt(ubm, [utterance.frames for utterance in speech])
    return ModelArrays(
        mixture.correction(ubm, speaker), *recipe.train_states(ubm, speaker, label, speech)
    )
