"""The neural front ends. CAM++ comes from TDSV_MODELS, and Whisper from there or the hub."""

import os
import pickle
import sys
from pathlib import Path

import huggingface_hub.constants
import kaldi_native_fbank
import numpy as np
import onnx.parser
import pytest
import soxr
from scipy.special import ndtr
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

import sklearn_tdsv as tdsv
from sklearn_tdsv._embedding.speaker_embeddings import CAM_PLUS_PLUS
from sklearn_tdsv._embedding.whisper_encoder import gelu

has_models = pytest.mark.usefixtures("models")


@pytest.fixture(scope="module")
def clip(takes_of):
    samples = soxr.resample(*takes_of(0)[0].source, 16_000)
    return samples - samples.mean()


def toy_model(path, name="feats", pooling="ReduceMax", **facts):
    """Write a model that only pools its input over time."""
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": 13]>
        toy (float[B, T, 80] {name}) => (float[B, 80] out) {{
            out = {pooling} <axes = [1], keepdims = 0> ({name})
        }}"""
    )
    onnx.helper.set_model_props(model, facts)
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    ("name", "facts", "window", "scale"),
    [
        ("feats", {}, "hamming", 2**15),
        ("x", {"framework": "wespeaker"}, "hamming", 2**15),
        ("feature", {}, "povey", 1),
    ],
)
def test_each_toolkit_gets_its_own_features(clip, tmp_path, name, facts, window, scale):
    options = kaldi_native_fbank.FbankOptions()
    options.mel_opts.num_bins, options.frame_opts.dither, options.frame_opts.window_type = (
        80,
        0,
        window,
    )
    (online := kaldi_native_fbank.OnlineFbank(options)).accept_waveform(16_000, scale * clip)
    frames = np.array([online.get_frame(n) for n in range(online.num_frames_ready)])
    front_end = tdsv.SpeakerEmbeddings(toy_model(tmp_path / "toy.onnx", name, **facts), trim=False)
    [found] = front_end.fit_transform([(clip, 16_000)])
    np.testing.assert_allclose(found.frames, [frames.max(axis=0) - frames.mean(axis=0)], atol=0.01)


def test_a_wrong_or_missing_model_says_what_to_do(clip, tmp_path, monkeypatch):
    fitted = tdsv.SpeakerEmbeddings(toy_model(path := tmp_path / "toy.onnx")).fit()
    os.utime(toy_model(path, pooling="ReduceMin"), (0, 0))
    with pytest.raises(ValueError, match="not the model that this front end was fitted with"):
        fitted.transform([(clip, 16_000)])
    with pytest.raises(ValueError, match="no speaker model of WeSpeaker"):
        tdsv.SpeakerEmbeddings(toy_model(tmp_path / "nemo.onnx", framework="nemo")).fit()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    for front_end in (tdsv.SpeakerEmbeddings("absent.onnx"), tdsv.WhisperFeatures("openai/absent")):
        with pytest.raises(OSError, match=r"cannot be downloaded.*TDSV_MODELS"):
            front_end.fit()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ImportError, match=r"sklearn-tdsv\[neural\]"):
        tdsv.SpeakerEmbeddings(toy_model(tmp_path / "other.onnx")).fit()


@has_models
def test_cam_plus_plus_tells_real_voices_apart_in_a_search(corpora):
    models = tdsv.datasets.load_protocol(corpora / "sentences").models
    audio, names = zip(
        *((own, name) for name in list(models)[::4] for own in models[name]), strict=True
    )
    pipeline = make_pipeline(tdsv.SpeakerEmbeddings(), tdsv.CosineScorer())
    search = GridSearchCV(pipeline, {"speakerembeddings__trim": [True]}, cv=3).fit(
        list(audio), names
    )
    assert search.best_score_ > 0.9
    assert pickle.loads(pickle.dumps(search)).predict(list(audio[:2])).tolist() == list(names[:2])


@has_models
def test_a_neural_engine_saves_and_loads(takes_of, tmp_path):
    engine = make_pipeline(
        tdsv.SpeakerEmbeddings(Path(os.environ["TDSV_MODELS"], CAM_PLUS_PLUS)), tdsv.CosineScorer()
    )
    engine.fit([takes_of(0)[0], takes_of(1)[0]], ["a", "b"])
    verifier = tdsv.PassphraseVerifier(engine=engine).enroll("alice", takes_of(0)[:3])
    others = [own for who in range(1, 8) for phrase in (0, 1) for own in takes_of(who, phrase)]
    verifier.calibrate(others, ["alice"] * len(others), [False] * len(others)).save(
        tmp_path / "a.tdsv"
    )
    assert (tmp_path / "a.tdsv").stat().st_size < 100_000
    assert tdsv.PassphraseVerifier.load(tmp_path / "a.tdsv").verify(
        "alice", takes_of(0)[3]
    ) == verifier.verify("alice", takes_of(0)[3])


@has_models  # Whoever sets the variable has asked for models, and so for this download.
def test_whisper_frames_follow_the_words_wherever_they_lie(say_digits):
    front_end = pickle.loads(pickle.dumps(clone(tdsv.WhisperFeatures(remove_position=True)).fit()))
    said = [("jackson", "385"), ("theo", "385"), ("jackson", "617")]
    found = front_end.transform([(np.pad(say_digits(*own, 0), 8000), 8000) for own in said])
    assert all(own.frames.shape[1] == 384 and 0.9 < own.times[0] < 1.2 for own in found)
    mean = np.concatenate(found).mean(axis=0)
    first, *rest = (normalize(own.frames - mean) for own in found)
    same_words, same_voice = ((first @ own.T).max(axis=1).mean() for own in rest)
    assert same_words > same_voice


@has_models
def test_whisper_matches_transformers_on_a_padded_clip(clip):
    pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    inputs = transformers.WhisperFeatureExtractor()(clip, sampling_rate=16_000, return_tensors="pt")
    encoder = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    expected = encoder(inputs.input_features).last_hidden_state[0].detach().numpy()
    [found] = tdsv.WhisperFeatures(padding=30, trim=False).fit_transform([(clip, 16_000)])
    assert len(found) == -(-len(clip) // 320)
    np.testing.assert_allclose(found.frames, expected[: len(found)], atol=0.01)


def test_embeddings_know_their_bandwidth_and_are_a_table(corpora, tmp_path):
    samples, rate = tdsv.read_audio(path := corpora / "sentences/audio/03/01_0.flac")
    narrow = soxr.resample(samples, rate, 8000)
    audio = [path, (narrow, 8000), (soxr.resample(narrow, 8000, 48_000), 48_000)]
    front_end = tdsv.SpeakerEmbeddings(toy_model(tmp_path / "toy.onnx"), padding=0.1)
    found = front_end.fit_transform(audio)
    assert [own.columns["bandwidth"][0] for own in found] == [8000, 4000, 4000]
    assert normalize(found).shape == (3, len(front_end.get_feature_names_out()))


def test_gelu_follows_its_definition():
    values = np.linspace(-12, 12, 10_000, dtype="f4").reshape(10, -1)
    np.testing.assert_allclose(gelu(values.copy()), values * ndtr(values), atol=2e-6)
