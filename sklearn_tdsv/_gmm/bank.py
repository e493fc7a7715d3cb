"""GMM speaker models in the form that the scoring kernel takes: trained, stacked and scored."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sklearn_tdsv._base.batches import offsets_of
from sklearn_tdsv._base.packed import PackedUtterances
from sklearn_tdsv._base.utterance import Utterance
from sklearn_tdsv._gmm import mixture
from sklearn_tdsv._gmm.scoring_kernels import score_claims
from sklearn_tdsv._gmm.ubm import find_top
from sklearn_tdsv._gmm.ubm_utterances import UBMUtterances


class ModelArrays(NamedTuple):
    """One model, or a stack of them, as `score_claims` takes it."""

    corrections: np.ndarray
    ratios: np.ndarray
    state_cuts: np.ndarray


class Bank:
    """Models stacked for the kernel, with spare slots so that adding one copies no other."""

    def __init__(self) -> None:
        self.arrays = ModelArrays(*np.zeros((3, 0)))
        self.free_slots: list[int] = []

    def add(self, model: ModelArrays, n_expected: int) -> int:
        """Store a model and return its slot; if full, make room for `n_expected` or more."""
        if not len(self.arrays.corrections):
            self.arrays = ModelArrays(*(part[None][:0] for part in model))
        if any(old.shape[1:] != new.shape for old, new in zip(self.arrays, model, strict=True)):
            raise ValueError(
                "Parameters changed the size of a model since the first enrollment; refit."
            )
        capacity = len(self.arrays.corrections)
        if not self.free_slots or not self.arrays.corrections.flags.writeable:
            more = max(n_expected, capacity // 2)
            grown = ModelArrays(*(np.zeros((capacity + more, *p.shape), p.dtype) for p in model))
            for old, new in zip(self.arrays, grown, strict=True):
                new[:capacity] = old
            self.arrays = grown
            self.free_slots += reversed(range(capacity, capacity + more))
        slot = self.free_slots.pop()
        for stack, part in zip(self.arrays, model, strict=True):
            stack[slot] = part
        return slot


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
        scores,
    )
    return scores


class Recipe(NamedTuple):
    """How to train a model's two layers. Workers get this, and not the estimator with its bank."""

    adapt: Any
    train_states: Any


def no_states(
    speaker: mixture.Mixture, label: Any, speech: Sequence[Utterance]
) -> tuple[np.ndarray, ...]:
    """Stand in for the third layer in a model that has none."""
    return np.zeros((len(speaker.weights), 0), np.float32), np.zeros(0, np.int64)


def train_model(
    ubm: mixture.Mixture, recipe: Recipe, model: tuple[Any, list[Utterance]]
) -> ModelArrays:
    """Train both layers of one labelled model."""
    label, speech = model
    speaker = recipe.adapt(ubm, [utterance.frames for utterance in speech])
    return ModelArrays(
        mixture.correction(ubm, speaker), *recipe.train_states(speaker, label, speech)
    )
