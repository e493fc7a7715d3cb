"""The small networks that turn the measures of a trial into evidence."""

from collections.abc import Sequence
from functools import cache
from importlib import resources
from typing import Any

import numpy as np

from sklearn_tdsv._base.container import from_container
from sklearn_tdsv._base.jit import kernel
from sklearn_tdsv._base.validation import check_stored_array

MAGIC = b"TDSVNets"
# {"low", "high": each input's range in training, "hidden", "biases", "output", "offset"}.
type Network = dict[str, np.ndarray]


@cache
def shipped_networks() -> dict[str, Any]:
    """Read what `scripts/train_networks.py` wrote. Callers must not change it."""
    content = (resources.files(__package__) / "networks.bin").read_bytes()
    return from_container(MAGIC, 1, content)


def check_network(network: Network, inputs: Sequence[str]) -> None:
    """Refuse arrays, read from a file, that the kernel could not take."""
    n_units = len(network["biases"])
    shapes = dict.fromkeys(("low", "high"), (len(inputs),)) | {"hidden": (n_units, len(inputs))}
    for name, shape in (
        shapes | {"biases": (n_units,), "output": (n_units,), "offset": (1,)}
    ).items():
        check_stored_array(network[name], *shape)


def predict(network: Network, inputs: np.ndarray) -> np.ndarray:
    """Return the output for each row, and how far the row lies outside the training range."""
    names = ("low", "high", "hidden", "biases", "output", "offset")
    return _forward(inputs, *(network[name] for name in names))


@kernel
def _forward(
    inputs: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    hidden: np.ndarray,
    biases: np.ndarray,
    output: np.ndarray,
    offset: np.ndarray,
) -> np.ndarray:
    """Run one layer of rectifiers a row at a time, so that no result depends on its batch."""
    out, inside = np.zeros((2, len(inputs))), np.empty(len(low), np.float32)
    for n in range(len(inputs)):
        for d in range(len(low)):
            inside[d] = min(max(inputs[n, d], low[d]), high[d])
            out[1, n] = max(out[1, n], abs(inputs[n, d] - inside[d]) / (high[d] - low[d]))
        out[0, n] = offset[0]
        for unit in range(len(biases)):
            summed, weights = biases[unit], hidden[unit]
            for d in range(len(inside)):
                summed += weights[d] * inside[d]
            out[0, n] += output[unit] * max(summed, 0)
    return out
