"""Time oversized and awkward uploads, each in a process that `ulimit -d` holds to 100 MB more.

python benchmarks/uploads.py
"""

import io
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
from common import print_table

import sklearn_tdsv as tdsv

TAKES = tdsv.datasets.make_passphrases(1, 1, 4).audio


def encoded(
    container: str,
    codec: str,
    rate: int,
    seconds: int,
    is_piped: bool = False,
    is_silent: bool = False,
    layout: str = "mono",
    **options: str,
) -> bytes:
    phrase = np.repeat(TAKES[3].source[0], rate // 8000) * (not is_silent)
    file = io.BytesIO()
    with av.open(SimpleNamespace(write=file.write) if is_piped else file, "w", container) as output:
        stream = output.add_stream(codec, rate=rate, layout=layout, options=options)
        part = np.tile(
            np.resize(np.pad(phrase, (0, 3 * rate)), 5 * rate),
            (stream.codec_context.layout.nb_channels, 1),
        )
        for n in range(seconds // 5):
            frame = av.AudioFrame.from_ndarray(part, "fltp", layout)
            frame.sample_rate, frame.pts = rate, n * part.shape[1]
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return file.getvalue()


def uploads() -> Iterator[tuple[str, bytes]]:
    yield "FLAC, 2 hours of silence", encoded("flac", "flac", 8000, 7200, is_silent=True)
    yield "FLAC, 1 hour with no length", encoded("flac", "flac", 8000, 3600, True)
    yield "WebM, 10 minutes with no length", encoded("webm", "libopus", 48_000, 600, True)
    yield "WebM, 115 s", encoded("webm", "libopus", 48_000, 115, True)
    yield (
        "WebM, 2.5 ms packets",
        encoded("webm", "libopus", 48_000, 100, True, frame_duration="2.5"),
    )
    yield (
        "WAV, 115 s of 48 kHz stereo floats",
        encoded("wav", "pcm_f32le", 48_000, 115, layout="stereo"),
    )
    yield "FLAC, 384 kHz, 8 channels", encoded("flac", "flac", 384_000, 20, True, layout="7.1")
    yield "MP3, then 45 MB of zeros", encoded("mp3", "libmp3lame", 16_000, 5) + bytes(45 << 20)


def answer(path: str) -> None:
    verifier = tdsv.PassphraseVerifier.pretrained().enroll("a", TAKES[:3])
    verifier.verify("a", encoded("wav", "pcm_s16le", 16_000, 10))
    used = 1024 * int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    resource.setrlimit(resource.RLIMIT_DATA, (used + 100_000_000, -1))
    for act in (lambda file: verifier.verify("a", file), verifier.check_take):
        start = time.perf_counter()
        try:
            with Path(path).open("rb") as file:
                outcome = (
                    "refused" if "too long" in getattr(act(file), "problems", ()) else "answered"
                )
        except tdsv.AudioError:
            outcome = "refused"
        print(f"{outcome} in {time.perf_counter() - start:.2f} s")


def rows() -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in uploads():
            (path := Path(folder, "upload")).write_bytes(content)
            found = subprocess.check_output([sys.executable, __file__, path], text=True)
            yield [name, f"{len(content) / 1e6:.2f} MB", *found.splitlines()]


if __name__ == "__main__":
    if sys.argv[1:]:
        answer(sys.argv[1])
    else:
        print_table(["Upload", "Size", "`verify`", "`check_take`"], rows())
