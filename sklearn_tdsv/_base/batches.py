"""Arithmetic on the rows of a batch, and on their positions."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np


def split_by_cost(costs: Iterable[float], budget: float) -> list[slice]:
    """Cut a sequence into consecutive runs that each cost about `budget`."""
    starts, spent, n_items = [0], 0.0, 0
    for n_items, cost in enumerate(costs, start=1):
        if spent >= budget:
            starts.append(n_items - 1)
            spent = 0.0
        spent += cost
    return [slice(*ends) for ends in pairwise([*starts, n_items])] if n_items else []


def offsets_of(parts: Iterable[Any]) -> np.ndarray:
    """Return where each part starts once all are joined, and where the last one ends."""
    return np.cumsum([0, *map(len, parts)])


def group_positions(keys: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the distinct keys, sorted, and the positions at which each stands."""
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    starts = np.flatnonzero(np.concatenate([[len(keys) > 0], ordered[1:] != ordered[:-1]]))
    return ordered[starts], [order[a:b] for a, b in pairwise([*starts.tolist(), len(keys)])]


def join_rows(parts: Sequence[Any]) -> Any:
    """Concatenate arrays, or the matching arrays inside dicts and named tuples."""
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    if isinstance(parts[0], dict):
        return {name: join_rows([part[name] for part in parts]) for name in parts[0]}
    return type(parts[0])(*map(join_rows, zip(*parts, strict=True)))


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Scale each row to length one; a row of zeros stays."""
    return rows / (np.sqrt(np.einsum("...d,...d->...", rows, rows))[..., None] + np.float32(1e-12))
