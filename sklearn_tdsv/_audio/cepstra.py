"""Operations along time on cepstral frames."""

import numpy as np

_BLOCK = 1024  # Frames whose windows are copied at a time.


def _repeat_ends(frames: np.ndarray, reach: int) -> np.ndarray:
    return np.concatenate([frames[:1]] * reach + [frames] + [frames[-1:]] * reach)


def deltas(frames: np.ndarray) -> np.ndarray:
    """Return the regression slope over five frames."""
    padded = _repeat_ends(frames, 2)
    return 0.1 * (padded[3:-1] - padded[1:-3]) + 0.2 * (padded[4:] - padded[:-4])


def rasta(frames: np.ndarray) -> np.ndarray:
    """Band-pass each coefficient over time (Hermansky and Morgan 1994, pole at 0.98)."""
    from scipy.signal import lfilter  # Slow to import, and seldom needed.

    # The numerator is the delta filter. Centring it takes out RASTA's delay.
    return lfilter([1.0], [1.0, -0.98], deltas(frames), axis=0).astype(np.float32)


def in_context(frames: np.ndarray, basis: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Describe the course around each frame in `at` by its products with the rows of `basis`."""
    padded, lags = _repeat_ends(frames, basis.shape[1] // 2), np.arange(basis.shape[1])
    out = np.empty((len(at), len(basis), frames.shape[1]), np.float32)
    for start in range(0, len(at), _BLOCK):
        rows = slice(start, start + _BLOCK)
        np.matmul(basis, padded[at[rows, None] + lags], out=out[rows])
    return out.reshape(len(at), len(basis) * frames.shape[1])


def normalize(frames: np.ndarray) -> np.ndarray:
    """Give each coefficient zero mean and unit variance, in place."""
    share = np.full(len(frames), 1 / len(frames), np.float32)
    frames -= share @ frames
    frames /= np.sqrt(share @ (frames * frames)) + np.float32(1e-6)
    return frames
