"""Speaker embeddings from an ONNX model of WeSpeaker, 3D-Speaker or sherpa-onnx."""

from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from sklearn_tdsv._embedding.front_end import NeuralFrontEnd
from sklearn_tdsv._embedding.model_files import find_file, import_extra

CAM_PLUS_PLUS = "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"
_REPOSITORY, _REVISION = (
    "csukuangfj/speaker-embedding-models",
    "0743f301363dec56491a490f6d6cbc9d67f9a3bf",
)
_LEAST_FRAMES = 20  # The networks pool over time after strides, and give NaN for too few.
_MOST_FRAMES = 3000  # At a time, which bounds their memory.
_NOISE_LEVEL = 10 ** (-45 / 20)  # Of the padding, to the speech.


class _Network:
    """A model with the features that its own toolkit trained it on."""

    def __init__(self, path: Path, _modified: int) -> None:
        self.path, runtime = path, import_extra("onnxruntime")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1  # Recordings are spread over threads instead.
        try:
            self._session = runtime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no other base.
            raise ValueError(f"{path} is not an ONNX model that can be run ({error}).") from error
        inputs, facts = (
            self._session.get_inputs(),
            self._session.get_modelmeta().custom_metadata_map,
        )
        # sherpa-onnx names the toolkit. In the toolkits' own exports the input's name tells.
        self._toolkit = facts.get(
            "framework", "wespeaker" if inputs[0].name == "feats" else "3d-speaker"
        )
        is_known = self._toolkit in ("wespeaker", "3d-speaker") and len(inputs) == 1
        if not (is_known and len(inputs[0].shape) == 3 and isinstance(inputs[0].shape[2], int)):
            raise ValueError(
                f"{path} is no speaker model of WeSpeaker or 3D-Speaker, with one input of "
                "(batch, frames, bands)."
            )
        self._input, self.rate = inputs[0], int(facts.get("sample_rate", 16_000))

    def filter_banks(self, samples: np.ndarray) -> np.ndarray:
        """Return Kaldi's log filter banks with no dither, less their mean over time."""
        kaldi = import_extra("kaldi_native_fbank")
        options, is_wespeaker = kaldi.FbankOptions(), self._toolkit == "wespeaker"
        options.mel_opts.num_bins = self._input.shape[2]
        options.frame_opts.samp_freq, options.frame_opts.dither = self.rate, 0
        options.frame_opts.window_type = "hamming" if is_wespeaker else "povey"
        online = kaldi.OnlineFbank(options)
        for start in range(0, len(samples), 1 << 16):
            online.accept_waveform(
                self.rate,
                (samples[start : start + (1 << 16)] * (2**15 if is_wespeaker else 1)).tolist(),
            )
        online.input_finished()
        frames = np.array([online.get_frame(n) for n in range(online.num_frames_ready)])
        return frames - frames.mean(axis=0)

    def __call__(self, samples: np.ndarray) -> tuple[np.ndarray, None]:
        frames = self.filter_banks(samples)
        frames = np.resize(frames, (max(len(frames), _LEAST_FRAMES), frames.shape[1]))
        pieces = np.array_split(frames, -(-len(frames) // _MOST_FRAMES))
        found = [self._session.run(None, {self._input.name: own[None]})[-1] for own in pieces]
        return np.mean(found, axis=0).reshape(1, -1), None


_loaded = lru_cache(4)(_Network)


@cache
def _noise() -> np.ndarray:
    return np.random.RandomState(0).normal(size=1 << 16).astype(np.float32)


class Embeddings(list):
    """Utterances of one frame, which anything but a speaker model reads as a table."""

    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the table."""
        return len(self), self[0].frames.shape[1]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.concatenate([own.frames for own in self], dtype=dtype)


class SpeakerEmbeddings(NeuralFrontEnd):
    """Turn each recording into one embedding, with a neural speaker model in ONNX.

    It runs the models of WeSpeaker and 3D-Speaker, as they export them or as sherpa-onnx does, and
    needs the ``neural`` extra. Follow it with `CosineScorer` or `PLDAScorer`. An embedding tells
    the voice, and hardly the words. Each also has a column "bandwidth", in Hz. To a stock
    estimator the output is a table.

    Parameters
    ----------
    model : path or str, default="3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"
        A file. Or the name of one in the folder that TDSV_MODELS names, or else in the Hugging
        Face repository ``csukuangfj/speaker-embedding-models``. The default is CAM++.
    padding : float, default=0
        Seconds of faint noise to put on each side. The models take the mean spectrum off a clip,
        and with it much of a short phrase's voice; about 0.15 s keeps more of that.
    trim : bool, default=True
        Leave out the silence before and after the speech.
    n_jobs : int, default=None
        Threads; None takes as many as BLAS may use.

    Attributes
    ----------
    probe_ : ndarray of shape (n_dimensions,)
        The model's output on a fixed signal, by which it is recognised.
    """

    def __init__(
        self,
        model: Any = CAM_PLUS_PLUS,
        *,
        padding: float = 0,
        trim: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.model = model
        self.padding = padding
        self.trim = trim
        self.n_jobs = n_jobs

    def network(self) -> _Network:
        """Load the model, or take it from an earlier call."""
        path = Path(self.model)
        if not path.exists() and path.name == str(self.model):
            path = find_file(_REPOSITORY, path.name, _REVISION)
        return _loaded(path.resolve(), path.stat().st_mtime_ns)

    def transform(self, X: Any) -> Embeddings:
        """Run the model on each recording, at whatever rate the model takes.

        Parameters
        ----------
        X : sequence of audio
            Paths, bytes, open files, ``(samples, sample_rate)`` pairs or `Recording` items.

        Returns
        -------
        list of Utterance
            Each of one frame. ``np.asarray`` of the list has a row for each.
        """
        return Embeddings(super().transform(X))

    def _run(self, network: _Network, samples: np.ndarray) -> tuple[np.ndarray, None]:
        if self.padding:
            level, samples = samples.std(), np.pad(samples, round(self.padding * network.rate))
            noise = np.resize(_noise(), len(samples))
            samples = samples + np.float32(_NOISE_LEVEL) * level * noise
        return network(samples)
