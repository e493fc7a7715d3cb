import io
import subprocess
import sys

import av
import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from sklearn_tdsv import AudioError, CepstralFeatures, PassphraseVerifier, Recording, read_audio

RATE = 16_000


def encoded(samples, rate=RATE, subtype=None, format="WAV"):
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=format)
    return file.getvalue()


def through_ffmpeg(samples, container, codec):
    with av.open(file := io.BytesIO(), "w", format=container) as output:
        stream = output.add_stream(codec, rate=48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(
            soxr.resample(samples, RATE, 48_000)[None], "fltp", "mono"
        )
        frame.sample_rate = 48_000
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def room(seconds):
    return np.random.default_rng(0).normal(0, 3e-4, seconds * RATE)


CLICK = np.r_[np.zeros(800), 0.9 * (-0.95) ** np.arange(100), np.zeros(1600)]
FORMS = {
    **{
        subtype: lambda x, s=subtype: encoded(x, subtype=s)
        for subtype in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "ULAW", "ALAW")
    },
    **{
        name: lambda x, f=name: encoded(x, format=f)
        for name in ("FLAC", "AIFF", "NIST", "MP3", "OGG")
    },
    **{
        str(rate): lambda x, r=rate: encoded(soxr.resample(x, RATE, r), r)
        for rate in (22_050, 44_100, 48_000)
    },
    "stereo": lambda x: encoded(np.column_stack([x, x])),
    "dead channel": lambda x: encoded(np.column_stack([0 * x, x])),
    "30 dB quieter": lambda x: encoded(x / 31.6),
    "DC offset": lambda x: encoded(x + 0.2),
    "digital silence": lambda x: encoded(np.pad(x, 3 * RATE + 37)),
    "room noise": lambda x: encoded(np.r_[room(3), x, room(2)]),
    "click": lambda x: encoded(np.r_[CLICK, x]),
    "m4a": lambda x: Recording(through_ffmpeg(x, "ipod", "aac"), format="m4a"),
    "webm": lambda x: Recording(
        io.BytesIO(through_ffmpeg(x, "webm", "libopus")), format="audio/webm;codecs=opus"
    ),
}


@pytest.fixture(scope="module")
def real_speech(corpora):
    takes = sorted((corpora / "commands/audio/03401e93").glob("no_*.flac"))
    verifier = PassphraseVerifier.pretrained().enroll("own", takes[:3], check_takes=False)
    attempts = [
        read_audio(path)[0] for path in (takes[3], corpora / "commands/audio/0cb74144/no_3.flac")
    ]
    return verifier, [0.5 * samples / np.abs(samples).max() for samples in attempts]


@pytest.mark.parametrize("form", FORMS)
def test_one_utterance_in_any_form_gets_the_same_answer(real_speech, form):
    verifier, attempts = real_speech
    for samples, expected in zip(attempts, (True, False), strict=True):
        clean, changed = (
            verifier.verify("own", (samples, RATE)),
            verifier.verify("own", FORMS[form](samples)),
        )
        assert clean.accepted == changed.accepted == expected
        # On the scale of similarities, which no calibration stretches.
        audio = verifier.front_end_.transform([(samples, RATE), FORMS[form](samples)])
        assert np.ptp(verifier.scorer_.transform(audio)) <= 0.04


def test_public_format_samples(corpora):
    formats = corpora.parent / "formats"
    if not formats.is_dir():
        pytest.skip("needs the public format samples beside TDSV_CORPORA")
    for path in (formats / "wav").glob("*.wav"):
        samples, rate = read_audio(path)
        assert f"-{rate}Hz-" in path.name and len(samples) and np.abs(samples).max() <= 1

    def sphere(name):
        return read_audio(formats / f"sphere/{name}.wav")[0]

    np.testing.assert_array_equal(sphere("ex1_01"), sphere("ex1_10"))
    np.testing.assert_array_equal(sphere("ex4"), sphere("ex4_01"))
    np.testing.assert_allclose(sphere("ex5"), (sphere("ex5_c1") + sphere("ex5_c2")) / 2, atol=1e-7)
    np.testing.assert_array_equal(sphere("ex1_01st"), sphere("ex1_01"))
    with pytest.raises(AudioError, match=r"18-samples\.wav is too short"):
        CepstralFeatures().fit_transform([formats / "short/18-samples.wav"])


@pytest.mark.parametrize(
    "samples",
    [
        np.array([2**13, -(2**14), 0], "i2"),
        np.array([2**13, -(2**14), 0], ">i2"),
        np.array([2**29, -(2**30), 0], "i4"),
        np.array([160, 64, 128], "u1"),
        [0.25, -0.5, 0],
    ],
)
def test_arrays_are_scaled_by_their_type_on_either_axis(samples):
    stereo = np.array([samples, samples])
    for layout in (samples, stereo, stereo.T):
        np.testing.assert_array_equal(read_audio((layout, 8000))[0], [0.25, -0.5, 0])


def test_the_callers_array_is_left_alone(front_end, rng):
    samples = rng.normal(1, size=4000).astype("f4")
    samples.flags.writeable = False
    front_end.transform([(samples, 8000)])
    assert samples.mean() > 0.9


def test_open_files_bytes_and_segments(tmp_path, rng):
    samples, path = rng.uniform(-1, 1, RATE).astype("f4"), tmp_path / "ünï.raw"
    path.write_bytes(encoded(samples, subtype="FLOAT"))
    with path.open("rb") as file:
        file.read(10)
        for source in (
            path,
            str(path),
            file,
            file,
            path.read_bytes(),
            bytearray(path.read_bytes()),
        ):
            np.testing.assert_array_equal(read_audio(source)[0], samples)
    for source in (path, (samples, RATE)):
        np.testing.assert_array_equal(
            read_audio(Recording(source, segment=(0.25, 0.5)))[0], samples[4000:8000]
        )


def test_a_bare_waveform_or_one_file_says_what_to_pass(front_end, verifier):
    for act in (
        lambda x: front_end.transform([x]),
        front_end.transform,
        lambda x: verifier.verify("alice", x),
    ):
        with pytest.raises(ValueError, match=r"\(samples, sample_rate\)"):
            act(np.zeros(8000))
    with pytest.raises(ValueError, match=r"pass \[x\]"):
        front_end.transform("one.wav")


def test_a_batch_names_all_its_bad_files(tmp_path, rng):
    noise = rng.normal(0, 0.1, RATE)
    files = {
        "good.wav": (encoded(noise), ""),
        "cut.wav": (encoded(noise)[:20_001], ""),
        "empty.wav": (b"", "is empty"),
        "text.wav": (b"not audio at all" * 9, "cannot be decoded"),
        "list.m4a": (b"ffconcat version 1.0\nfile good.wav\n", "cannot be decoded"),
        "short.wav": (encoded(noise[:20]), "is too short"),
        "silent.wav": (encoded(0 * noise + 0.1), "is silent"),
        "nan.wav": (encoded(noise * np.nan, subtype="FLOAT"), "holds samples that are NaN"),
        "wide.wav": (encoded(np.zeros((2000, 33))), "has 33 channels"),
        "missing.wav": (None, "cannot be read"),
    }
    for name, (content, _) in files.items():
        if content is not None:
            (tmp_path / name).write_bytes(content)
    with pytest.raises(AudioError) as error:
        CepstralFeatures().fit_transform([tmp_path / name for name in files])
    assert list(error.value.problems) == list(range(2, len(files)))
    assert all(
        f"{name} {problem}" in str(error.value) for name, (_, problem) in files.items() if problem
    )
    np.testing.assert_array_equal(
        read_audio(tmp_path / "cut.wav")[0], read_audio(tmp_path / "good.wav")[0][:9978]
    )


@given(
    st.sampled_from(["WAV", "FLAC", "AIFF", "NIST", "OGG"]),
    st.integers(0, 200),
    st.binary(max_size=4),
    st.integers(1, 9000),
)
def test_no_damaged_file_crashes_or_gives_nan(front_end, format, at, patch, length):
    content = bytearray(encoded(np.sin(np.arange(4000) ** 1.2), 8000, format=format))
    content[at : at + len(patch)] = patch
    try:
        (utterance,) = front_end.transform([bytes(content[:length])])
    except AudioError as error:
        assert str(error).startswith("recording 0 ")
    else:
        assert np.isfinite(utterance.frames).all()


@pytest.mark.skipif(sys.platform != "linux", reason="limits memory with setrlimit")
def test_an_hour_works_and_three_are_refused_within_2_gb(tmp_path, voices):
    minute = np.resize(
        soxr.resample(np.concatenate([own.source[0] for own in voices.audio[:40]]), 8000, RATE),
        60 * RATE,
    )
    for name, rate, block, count in (
        ("hour.wav", RATE, minute, 60),
        ("long.flac", 8000, 0 * minute, 90),
    ):
        with soundfile.SoundFile(tmp_path / name, "w", rate, 1) as file:
            for _ in range(count):
                file.write(block)
    script = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
import sklearn_tdsv as tdsv
assert len(tdsv.CepstralFeatures().fit_transform(["hour.wav"])[0]) > 200_000
tdsv.PassphraseVerifier().fit(["hour.wav"], ["one speaker"])
tdsv.read_audio("long.flac")
"""
    errors = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    ).stderr
    assert "long.flac is longer than the limit of 2 hours" in errors
