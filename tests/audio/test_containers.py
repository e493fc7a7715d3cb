"""Files as browsers, phones, recorders and pipes write them; and files made to do harm."""

import asyncio
import io
import subprocess
import sys
from types import SimpleNamespace

import av
import numpy as np
import pytest
import soundfile
import soxr
from starlette.datastructures import UploadFile
from werkzeug.datastructures import FileStorage

from sklearn_tdsv import AudioError, Recording, read_audio
from sklearn_tdsv.datasets import load_folder

RATE = 8000
KINDS = {
    "webm": ("webm", "libopus", 48_000),
    "ogg": ("ogg", "libopus", 48_000),
    "mp4": ("mp4", "aac", 48_000),
    "aac": ("adts", "aac", 32_000),
    "mp3": ("mp3", "libmp3lame", 16_000),
    "flac": ("flac", "flac", RATE),
    "wav": ("wav", "pcm_s16le", RATE),
    "caf": ("caf", "pcm_s16be", RATE),
    "3gp": ("3gp", "aac", 16_000),
}


def written(samples, kind, *, piped=False, n_times=1, **options):
    """Encode mono samples; to a pipe, where no length can be written afterwards."""
    container, codec, rate = KINDS[kind]
    file, mp4 = io.BytesIO(), {"movflags": "empty_moov", "frag_duration": "200000"}
    target = SimpleNamespace(write=file.write) if piped else file
    with av.open(target, "w", container, mp4 if piped and kind in ("mp4", "3gp") else {}) as output:
        stream = output.add_stream(codec, rate=rate, layout="mono", options=options)
        stream.codec_context.bit_rate = 64_000
        samples = soxr.resample(samples.astype("f4"), RATE, rate)[None]
        for n in range(n_times):
            frame = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
            frame.sample_rate, frame.pts = rate, n * samples.size
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return file.getvalue()


@pytest.fixture(scope="module")
def attempt(takes_of):
    return takes_of(0)[3].source[0]


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_the_content_picks_the_decoder(verifier, attempt, tmp_path, kind, piped):
    (path := tmp_path / ("a.wav" if kind != "wav" else "a.webm")).write_bytes(
        written(attempt, kind, piped=piped)
    )
    with path.open("rb") as file:
        decoded = [read_audio(own, RATE)[0] for own in (path, path.read_bytes(), file)]
    assert all(np.array_equal(decoded[0], own) for own in decoded)
    assert len(decoded[0]) == pytest.approx(len(attempt), abs=0.15 * RATE)
    assert verifier.verify("alice", path)


def test_amr(rng):
    frames = (b"\x3c" + rng.bytes(31) for _ in range(50))  # At 12.2 kbit/s, each of 20 ms.
    samples, rate = read_audio(b"#!AMR\n" + b"".join(frames))
    assert (len(samples), rate) == (RATE, RATE) and samples.any()


def test_a_variable_rate_mp3_with_no_length_is_read_to_its_end(attempt, rng):
    samples = np.r_[rng.normal(0, 0.2, RATE // 4), np.zeros(2 * RATE), attempt]
    content = written(samples, "mp3", piped=True, flags="+qscale", global_quality="472")
    assert len(read_audio(content, RATE)[0]) >= len(samples)


def test_a_size_of_zero_and_a_lost_end(verifier, attempt):
    content = bytearray(written(attempt, "wav"))
    content[content.index(b"data") + 4 : content.index(b"data") + 8] = content[4:8] = bytes(4)
    assert len(read_audio(content)[0]) == len(attempt)
    for kind in ("mp4", "webm", "flac"):
        assert verifier.verify(
            "alice", written(np.pad(attempt, (0, RATE)), kind, piped=True)[:-150]
        )


def test_damage_all_through_a_file_is_an_error(rng):
    content = bytearray(written(rng.normal(0, 0.1, 10 * RATE), "mp4"))
    for at in range(2000, len(content) - 9000, 3000):
        content[at : at + 600] = b"\xff" * 600
    with pytest.raises(AudioError, match="damaged in several places"):
        read_audio(content)


@pytest.mark.parametrize("start", [0.25, 21.5])
@pytest.mark.parametrize("kind", ["gsm", *KINDS])
def test_a_segment_of_any_file(attempt, kind, start):
    samples = np.resize(attempt, 24 * RATE)
    soundfile.write(gsm := io.BytesIO(), samples, RATE, "GSM610", format="WAV")
    content = gsm.getvalue() if kind == "gsm" else written(samples, kind)
    whole, rate = read_audio(content)
    part = read_audio(Recording(content, segment=(start, start + 1)))[0]
    # WebM keeps time in milliseconds, and a lossy codec never quite forgets where it began.
    first, slack = round(start * rate), (kind == "webm") * rate // 1000
    matches = np.correlate(whole[first - slack : first + rate + slack], part)
    assert len(part) == rate and matches.max() > 0.97 * (part @ part)


def test_channels_are_chosen_or_mixed_whatever_their_phase(verifier, attempt, takes_of):
    other = np.resize(takes_of(1)[3].source[0], len(attempt))
    for sign in (1, -1):
        mixed = read_audio((np.column_stack([attempt, sign * 0.9 * attempt]), RATE))[0]
        np.testing.assert_allclose(mixed, 0.95 * attempt, atol=1e-6)
    soundfile.write(call := io.BytesIO(), np.column_stack([other, attempt]), RATE, format="FLAC")
    assert [verifier.identify(Recording(call, channel=own)) for own in (0, 1)] == ["bob", "alice"]
    with pytest.raises(AudioError, match="has no channel 2"):
        read_audio(Recording(call, channel=2))


@pytest.mark.parametrize(
    ("name", "subtype"), [("s16le", "PCM_16"), ("mulaw", "ULAW"), ("A-law", "ALAW")]
)
def test_samples_with_no_header(attempt, saved, tdsv, tmp_path, name, subtype):
    soundfile.write(path := tmp_path / "call.pcm", attempt, RATE, subtype, "LITTLE", "RAW")
    expected = soundfile.read(
        path, dtype="float32", samplerate=RATE, channels=1, format="RAW", subtype=subtype
    )[0]
    np.testing.assert_array_equal(
        read_audio(Recording(path, format=name, sample_rate=RATE))[0], expected
    )
    assert tdsv("verify", saved, "alice", path, "--format", name, "--rate", RATE)[0] == 0
    with pytest.raises(AudioError, match="state their format and rate"):
        read_audio(path)
    with pytest.raises(ValueError, match="both a sample_rate and a format"):
        Recording(path, format=name)


def test_uploads_of_web_frameworks(verifier, attempt):
    for make in (FileStorage, lambda file, name: UploadFile(file, filename=name)):
        assert verifier.verify("alice", make(io.BytesIO(written(attempt, "webm")), "blob"))
        with pytest.raises(AudioError, match="blob cannot be decoded"):
            verifier.verify("alice", make(io.BytesIO(b"no audio"), "blob"))
    with pytest.raises(AudioError, match=r"await file\.read\(\)"):
        read_audio(SimpleNamespace(read=asyncio.StreamReader.read))


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile {name}\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:2,\n{path}\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("suffix", ["m3u8", "ffconcat", "wav"])
def test_a_playlist_opens_no_other_file(attempt, tmp_path, monkeypatch, playlist, suffix):
    monkeypatch.chdir(tmp_path)
    (other := tmp_path / "other.mp3").write_bytes(written(attempt, "mp3"))
    (path := tmp_path / f"list.{suffix}").write_text(playlist.format(name=other.name, path=other))
    for source in (path, path.read_bytes()):
        with pytest.raises(AudioError, match="cannot be decoded"):
            read_audio(source)


def test_a_folder_is_listed_by_content(attempt, tmp_path):
    (folder := tmp_path / "anna/open").mkdir(parents=True)
    files = {"1.caf": written(attempt, "caf"), "2": written(attempt, "webm"), "3.wav": b"damaged"}
    for name, content in (files | {"notes.txt": b"a note", "empty": b""}).items():
        (folder / name).write_bytes(content)
    assert [own.source.name for own in load_folder(tmp_path).audio] == list(files)


@pytest.mark.skipif(sys.platform != "linux", reason="limits memory and time with setrlimit")
def test_any_upload_is_answered_within_100_mb(saved, attempt, tmp_path):
    """The limit on CPU seconds only stops a runaway; benchmarks/uploads.py has the times."""
    minute = np.zeros(60 * RATE)
    files = {
        "two hours.flac": written(minute, "flac", n_times=119),
        "no length.flac": written(minute, "flac", piped=True, n_times=119),
        "no length.webm": written(minute, "webm", piped=True, n_times=4),
        "tiny packets.flac": written(minute, "flac", piped=True, frame_size="16"),
        "allowed.webm": written(np.r_[minute, np.resize(attempt, 55 * RATE)], "webm", piped=True),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    soundfile.write(tmp_path / "wide.flac", np.zeros((384_000 * 5, 8), "i2"), 384_000)
    with (tmp_path / "huge.wav").open("wb") as file:
        file.truncate(1 << 30)
    soundfile.write(tmp_path / "warm-up.wav", np.tile(attempt, 2), RATE)
    script = """
import re, resource, sys, time, sklearn_tdsv
verifier = sklearn_tdsv.PassphraseVerifier.load(sys.argv[1])
verifier.verify("alice", "warm-up.wav")
used = 1024 * int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1])
resource.setrlimit(resource.RLIMIT_DATA, (used + 100_000_000, -1))
for name in sys.argv[2:]:
    resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 3, -1))
    try:
        print(verifier.verify("alice", open(name, "rb")).reason)
    except sklearn_tdsv.AudioError as error:
        print("refused" if "limit" in str(error) else error)
"""
    command = [sys.executable, "-c", script, saved, *files, "wide.flac", "huge.wav"]
    found = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert found.stdout.splitlines() == [*["refused"] * 4, "match", "refused", "refused"], (
        found.stderr
    )


@pytest.mark.parametrize(
    "how",
    [
        "WAV NMS_ADPCM_32",
        "WAV G721_32",
        "AU G723_40",
        "AU PCM_16 LITTLE",
        "MAT5 PCM_16",
        "PAF PCM_24",
    ],
)
def test_old_formats(attempt, how):
    name, *options = how.split()
    soundfile.write(file := io.BytesIO(), attempt, RATE, *options, format=name)
    part = read_audio(Recording(file, segment=(0.5, 1)))[0]
    assert np.corrcoef(part, attempt[RATE // 2 : RATE])[0, 1] > 0.95


def test_a_damaged_stretch_shifts_nothing_after_it(rng):
    samples = rng.normal(0, 0.1, 25 * RATE)
    content = bytearray(written(samples, "flac"))
    content[len(content) // 2 : len(content) * 2 // 3] = bytes(
        len(content) * 2 // 3 - len(content) // 2
    )
    np.testing.assert_allclose(read_audio(content)[0][22 * RATE :], samples[22 * RATE :], atol=1e-3)


@pytest.mark.parametrize("subtype", ["PCM_16", "FLOAT"])
def test_a_large_attempt_within_the_limits_is_answered(verifier, attempt, subtype):
    samples = np.pad(soxr.resample(attempt, RATE, 96_000), 96_000 * 10)
    soundfile.write(
        file := io.BytesIO(), np.column_stack([samples] * 2), 96_000, subtype, format="WAV"
    )
    assert verifier.verify("alice", file).start == pytest.approx(10.2, abs=0.1)
