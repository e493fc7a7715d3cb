"""Errors that carry the position of the item at fault, so that callers can renumber them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np


class AudioError(ValueError):
    """Some recordings cannot be used.

    Parameters
    ----------
    problems : dict of int to str
        For the position of each bad recording in its batch, its name and what is wrong.
    unnamed : collection of int, default=()
        The positions of those that have no name. Their texts say only what is wrong, and
        `problems` then names each by its position.
    """

    def __init__(self, problems: dict[int, str], unnamed: Collection[int] = ()) -> None:
        super().__init__(problems, unnamed)
        self._texts, self._unnamed = problems, unnamed
        self.problems = {
            at: f"recording {at} {text}" if at in unnamed else text for at, text in problems.items()
        }

    @classmethod
    def about(cls, recordings: Sequence[Any], reasons: dict[int, str]) -> Self:
        """Make the error from what is wrong with some of the `recordings`, by position."""
        names = {at: recordings[at].name for at in reasons}
        texts = {at: f"{name} {reasons[at]}" if name else reasons[at] for at, name in names.items()}
        return cls(texts, {at for at, name in names.items() if not name})

    def renumbered(self, moves: Iterable[tuple[int, int]]) -> Self:
        """Make the same error for another batch, from pairs of an old position and a new one."""
        texts: dict[int, str] = {}
        unnamed = set()
        for old, new in moves:
            if old in self._texts and new in texts:
                texts[new] += f"; {self._texts[old]}"
            elif old in self._texts:
                texts[new] = self._texts[old]
                unnamed |= {new} if old in self._unnamed else set()
        return type(self)(texts, unnamed)

    def __str__(self) -> str:
        lines = list(dict.fromkeys(self.problems.values()))
        heading = f"{len(lines)} recordings cannot be used: " if len(lines) > 1 else ""
        return heading + "; ".join(lines)


class UtteranceError(ValueError):
    """One utterance of a batch cannot be used."""

    def __init__(self, position: int, reason: str) -> None:
        super().__init__(int(position), reason)
        self.position, self.reason = int(position), reason

    def __str__(self) -> str:
        return f"Utterance {self.position} {self.reason}."


@contextmanager
def taken_from(positions: Sequence[int] | np.ndarray) -> Iterator[None]:
    """Run a block on items taken from a larger batch, and report errors by their place in that."""
    try:
        yield
    except AudioError as error:
        raise error.renumbered(enumerate(map(int, positions))) from None
    except UtteranceError as error:
        raise UtteranceError(positions[error.position], error.reason) from None
