"""Recognise a recorded sound that two recordings share, where it is about as loud as the speech.

Such a sound would match by itself, and no correction of a score can tell it from the owner.
"""

import numpy as np

from sklearn_tdsv._template.matching import MEASURES, Template, Tests

_BEST_COVERED, _MAY_BE_COPY = MEASURES.index("test_covered_best"), 0.33
_LOUD = 0.75  # The weight of a frame 7 dB below the loudest.
_ALIKE = 0.82  # A cosine that frames of two takes seldom reach, unless the voice is very steady.
# A copied run of frames lies ten times nearer its match than the take's frames do on average.
_RUN, _NEARER = 4, 0.1


def shares_a_loud_sound(cosines: np.ndarray, weights: np.ndarray, take_weights: np.ndarray) -> bool:
    """Tell from the cosines of their frames whether a test copies part of a take, but not all."""
    if min(cosines.shape) < _RUN or not (cosines[weights > _LOUD] > _ALIKE).any():
        return False
    n_rows, n_columns = np.array(cosines.shape) - _RUN + 1
    best_run = np.mean([cosines[n : n + n_rows, n : n + n_columns] for n in range(_RUN)], 0).max()
    covered = cosines.max(axis=0)
    usual = np.average(covered, weights=take_weights**4)
    return bool(
        1 - best_run < _NEARER * (1 - usual) and (covered[take_weights > _LOUD] < _ALIKE).any()
    )


def copies_a_part(
    model: Template, tests: Tests, chosen: np.ndarray, found: np.ndarray
) -> np.ndarray:
    """Apply `shares_a_loud_sound` to the tests whose `MEASURES` leave it possible."""
    takes, out = model.takes, np.zeros(len(chosen), bool)
    for n in np.flatnonzero(found[:, _BEST_COVERED] > _MAY_BE_COPY):
        frames, cuts = slice(*tests.spans[chosen[n]]), takes.offsets[1:-1]
        tables = np.split(tests.forward.voice.vectors[frames] @ takes.voice.vectors.T, cuts, axis=1)
        pairs = list(zip(tables, np.split(takes.weights, cuts), strict=True))
        # A whole take played again is the owner's phrase, whatever else it holds.
        is_whole = any((table.max(axis=0)[own > _LOUD] > _ALIKE).all() for table, own in pairs)
        out[n] = not is_whole and any(
            shares_a_loud_sound(table, tests.forward.weights[frames], own) for table, own in pairs
        )
    return out
