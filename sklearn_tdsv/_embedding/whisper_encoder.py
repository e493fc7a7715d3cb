"""Whisper's encoder (Radford et al. 2022) in NumPy, for a clip of any length up to 30 s."""

import json
from pathlib import Path

import numpy as np
import scipy.fft
from numba import float32
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import softmax

from sklearn_tdsv._base.elementary import exp
from sklearn_tdsv._base.jit import kernel
from sklearn_tdsv._embedding.model_files import import_extra

RATE, STEP, N_FFT = 16_000, 160, 400
_PREFIX = "model.encoder."


def _mel_filters(n_bands: int) -> np.ndarray:
    """Return Slaney's filters: linear up to 1 kHz, then logarithmic, and of equal area."""
    per_mel = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / per_mel, n_bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(per_mel * (mels - 15)))
    frequencies = np.fft.rfftfreq(N_FFT, 1 / RATE)
    triangles = [
        np.interp(frequencies, own, [0, 2 / np.ptp(own), 0])
        for own in sliding_window_view(edges, 3)
    ]
    return np.column_stack(triangles).astype(np.float32)


@kernel
def gelu(rows: np.ndarray) -> np.ndarray:
    """Multiply each value by its normal probability (Abramowitz and Stegun 26.2.17), in place."""
    for n in range(len(rows)):
        row = rows[n]
        for d in range(len(row)):
            x = row[d]
            t = float32(1) / (float32(1) + float32(0.2316419) * abs(x))
            series = float32(1.781477937) + t * (float32(-1.821255978) + t * float32(1.330274429))
            series = t * (float32(0.319381530) + t * (float32(-0.356563782) + t * series))
            tail = series * float32(0.3989422804) * exp(float32(-0.5) * x * x)
            row[d] = x * (float32(1) - tail if x > 0 else tail)
    return rows


class Encoder:
    """The weights of a checkpoint in the layout of `transformers`."""

    def __init__(self, weights: Path, config: Path, _modified: int) -> None:
        safetensors = import_extra("safetensors")
        try:
            settings = json.loads(config.read_text("utf-8"))
            with safetensors.safe_open(weights, "numpy") as file:
                names = [own for own in file.offset_keys() if own.startswith(_PREFIX)]
                self._weights = {
                    own.removeprefix(_PREFIX): file.get_tensor(own).astype(np.float32)
                    for own in names
                }
            self._n_heads, self._n_layers = (
                settings["encoder_attention_heads"],
                settings["encoder_layers"],
            )
            self.positions = self._weights["embed_positions.weight"]
        except (KeyError, TypeError, ValueError, safetensors.SafetensorError) as error:
            raise ValueError(f"{weights.parent} holds no Whisper model ({error!r}).") from error
        self._filters = _mel_filters(self._weights["conv1.weight"].shape[1])

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """Return the last layer's frames, one for each 20 ms."""
        frames = gelu(
            self._convolve("conv2", gelu(self._convolve("conv1", self._log_mel(samples), 1)), 2)
        )
        frames += self.positions[: len(frames)]
        for layer in (f"layers.{n}." for n in range(self._n_layers)):
            frames += self._attend(
                f"{layer}self_attn.", self._normalize(f"{layer}self_attn_layer_norm", frames)
            )
            hidden = self._linear(
                f"{layer}fc1", self._normalize(f"{layer}final_layer_norm", frames)
            )
            frames += self._linear(f"{layer}fc2", gelu(hidden))
        return self._normalize("layer_norm", frames)

    def _log_mel(self, samples: np.ndarray) -> np.ndarray:
        windows = sliding_window_view(np.pad(samples, N_FFT // 2, "reflect"), N_FFT)[::STEP][:-1]
        spectra = scipy.fft.rfft(windows * np.hanning(N_FFT + 1)[:-1].astype(np.float32))
        logs = np.log10(np.maximum(np.abs(spectra) ** 2 @ self._filters, 1e-10))
        return (np.maximum(logs, logs.max() - 8) + 4) / 4

    def _linear(self, name: str, frames: np.ndarray) -> np.ndarray:
        weights = self._weights[f"{name}.weight"]
        return frames @ weights.reshape(len(weights), -1).T + self._weights.get(f"{name}.bias", 0)

    def _convolve(self, name: str, frames: np.ndarray, stride: int) -> np.ndarray:
        windows = sliding_window_view(np.pad(frames, ((1, 1), (0, 0))), 3, axis=0)[::stride]
        return self._linear(name, windows.reshape(len(windows), -1))

    def _normalize(self, name: str, frames: np.ndarray) -> np.ndarray:
        standard = (frames - frames.mean(axis=1, keepdims=True)) / np.sqrt(
            frames.var(axis=1, keepdims=True) + 1e-5
        )
        return standard * self._weights[f"{name}.weight"] + self._weights[f"{name}.bias"]

    def _attend(self, name: str, frames: np.ndarray) -> np.ndarray:
        by_head = (
            np.split(self._linear(f"{name}{own}_proj", frames), self._n_heads, axis=1)
            for own in "qkv"
        )
        heads = [
            softmax(q @ k.T * q.shape[1] ** -0.5, axis=1) @ v
            for q, k, v in zip(*by_head, strict=True)
        ]
        return self._linear(f"{name}out_proj", np.hstack(heads))
