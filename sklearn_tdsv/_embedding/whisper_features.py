"""Frames from Whisper's encoder."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from sklearn_tdsv._embedding.front_end import NeuralFrontEnd
from sklearn_tdsv._embedding.model_files import find_file
from sklearn_tdsv._embedding.whisper_encoder import RATE, STEP, Encoder

_FILES = "model.safetensors", "config.json"
_WINDOW = 30 * RATE
_encoder = lru_cache(2)(Encoder)


class _Network:
    """The encoder, run on the clip and some silence after it; on a long clip, 30 s at a time."""

    rate = RATE

    def __init__(self, encoder: Encoder, padding: float, remove_position: bool) -> None:
        self._encoder, self._padding, self._remove_position = encoder, padding, remove_position

    def __call__(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        frames = np.concatenate(
            [
                self._frames(samples[start : start + _WINDOW])
                for start in range(0, len(samples), _WINDOW)
            ]
        )
        return frames, np.arange(len(frames)) * 2 * STEP / RATE

    def _frames(self, samples: np.ndarray) -> np.ndarray:
        n_more = round(min(self._padding * RATE + 2 * STEP, _WINDOW - len(samples)))
        frames = self._encoder(np.pad(samples, (0, n_more)))[: -(-len(samples) // (2 * STEP))]
        return frames - self._encoder.positions[: len(frames)] * self._remove_position


@lru_cache(8)
def _network(name: str, padding: float, remove_position: bool, *_where: Any) -> _Network:
    """Look a model up once, as the hub is asked about it over the network."""
    weights, config = (
        Path(name, own) if Path(name).is_dir() else find_file(name, own) for own in _FILES
    )
    return _Network(_encoder(weights, config, weights.stat().st_mtime_ns), padding, remove_position)


class WhisperFeatures(NeuralFrontEnd):
    """Turn each recording into the frames of Whisper's encoder, one for each 20 ms.

    They tell the words, and hardly the voice. The encoder runs on the clip at its own length, and
    not on 30 s as Whisper does. It needs the ``neural`` extra, and no PyTorch.

    Parameters
    ----------
    model : path or str, default="openai/whisper-tiny"
        A folder with ``model.safetensors`` and ``config.json``. Or the name of one in the folder
        that TDSV_MODELS names, or else of a Hugging Face repository.
    padding : float, default=0.5
        Seconds of silence that the encoder sees after the clip. They give no frames. With 30 the
        frames are those of `transformers`, at many times the cost.
    remove_position : bool, default=False
        Take the position embedding off each frame, so that it depends less on when it was said.
    trim : bool, default=True
        Leave out the silence before and after the speech.
    n_jobs : int, default=None
        Threads; None takes as many as BLAS may use.

    Attributes
    ----------
    probe_ : ndarray of shape (n_dimensions,)
        The model's mean output on a fixed signal, by which it is recognised.
    """

    _parameter_constraints: dict = {
        **NeuralFrontEnd._parameter_constraints,
        "remove_position": ["boolean"],
    }

    def __init__(
        self,
        model: Any = "openai/whisper-tiny",
        *,
        padding: float = 0.5,
        remove_position: bool = False,
        trim: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.model = model
        self.padding = padding
        self.remove_position = remove_position
        self.trim = trim
        self.n_jobs = n_jobs

    def network(self) -> _Network:
        """Load the model, or take it from an earlier call."""
        return _network(
            str(self.model),
            self.padding,
            self.remove_position,
            os.environ.get("TDSV_MODELS"),
            Path.cwd(),
        )
