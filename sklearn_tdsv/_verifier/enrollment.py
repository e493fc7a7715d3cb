"""What makes an enrollment unusable, or too poor to protect anybody."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from sklearn_tdsv._template.matching import MAX_FRAMES, EmbeddedUtterance
from sklearn_tdsv._template.template_scorer import MAX_PHRASE_SECONDS, TemplateScorer
from sklearn_tdsv._template.trajectories import FRAME_SECONDS

MIN_TAKE_SECONDS = 0.16
MAX_TAKES = 50
# Agreement is phrase evidence plus direction. A take must reach this with the others, and this
# share of what the best pair reaches.
_LEAST_AGREEMENT, _LEAST_SHARE = 0.03, 0.2


class EnrollmentError(ValueError):
    """An enrollment was refused; the message says why, and nothing was changed."""


def _refuse(problems: list[str]) -> None:
    if problems:
        raise EnrollmentError("; ".join(problems) + ".")


def unusable(utterance: EmbeddedUtterance) -> str:
    """Say why no model can be built on an utterance; empty if one can."""
    if not len(utterance):
        return "holds no speech: it is silent, or steady noise"
    if not utterance.free_speech and len(utterance) > MAX_FRAMES:
        return f"holds over {MAX_PHRASE_SECONDS} s of speech, the limit for a take or an attempt"
    return ""


def check_usable(speech: Sequence[EmbeddedUtterance], names: Sequence[str]) -> None:
    """Refuse speech that no model can be built on."""
    n_takes = sum(not utterance.free_speech for utterance in speech)
    if not 0 < n_takes <= MAX_TAKES:
        raise EnrollmentError(
            f"Give from 1 to {MAX_TAKES} takes of the pass-phrase, not {n_takes}."
        )
    reasons = [unusable(utterance) for utterance in speech]
    _refuse([f"{name} {reason}" for name, reason in zip(names, reasons, strict=True) if reason])


def check_quality(speech: Sequence[EmbeddedUtterance], names: Sequence[str]) -> None:
    """Refuse takes that are too short, copies, or not of one phrase."""
    takes = [utterance for utterance in speech if not utterance.free_speech]
    names = [
        name for name, utterance in zip(names, speech, strict=True) if not utterance.free_speech
    ]
    _refuse(
        [
            f"{name} is too short: {len(take) * FRAME_SECONDS:.2f} s of speech, where "
            f"{MIN_TAKE_SECONDS} s is needed"
            for name, take in zip(names, takes, strict=True)
            if len(take) < round(MIN_TAKE_SECONDS / FRAME_SECONDS)
        ]
    )
    _refuse(
        [
            f"{names[a]} and {names[b]} are the same recording; say the phrase anew for each take"
            for a, b in combinations(range(len(takes)), 2)
            if np.array_equal(takes[a].weights, takes[b].weights)
        ]
    )
    if len(takes) > 1:
        parts = TemplateScorer(n_jobs=1).enroll(takes, np.arange(len(takes))).score_parts(takes)
        agreement = parts[..., 1] + parts[..., 3]
        np.fill_diagonal(agreement, np.nan)
        with_others = np.nanmean(agreement, axis=1)
        if with_others.min() < max(_LEAST_AGREEMENT, _LEAST_SHARE * np.nanmax(agreement)):
            odd = names[with_others.argmin()]
            raise EnrollmentError(f"{odd} does not sound like the same phrase as the other takes.")
