"""The microphone commands, through PortAudio and ALSA to a null sink of a private PulseAudio."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import soundfile

pytestmark = pytest.mark.skipif(
    not shutil.which("pulseaudio"), reason="needs pulseaudio, libasound2-plugins and libportaudio2"
)


@pytest.fixture
def environment():
    with tempfile.TemporaryDirectory() as name:  # A socket's path must be short.
        home = Path(name)
        (home / ".asoundrc").write_text(
            "pcm.!default { type pulse }\nctl.!default { type pulse }\n"
        )
        own = os.environ | {"HOME": name, "XDG_RUNTIME_DIR": name, "XDG_CONFIG_HOME": name}
        modules = [
            "module-null-sink norewinds=1",
            f"module-native-protocol-unix auth-anonymous=1 socket={home}/socket",
        ]
        command = ["pulseaudio", "-n", "--exit-idle-time=-1", *(f"--load={one}" for one in modules)]
        with subprocess.Popen(command, env=own, stderr=subprocess.DEVNULL) as server:
            while not (home / "socket").exists():
                assert server.poll() is None
                time.sleep(0.05)
            yield own | {"PULSE_SERVER": f"unix:{home}/socket"}
            server.terminate()


def test_enrolling_verifying_and_listening(environment, takes_of, tmp_path):
    @contextmanager
    def tdsv(*arguments):
        command = [sys.executable, "-m", "sklearn_tdsv", *arguments]
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        # A test run in a shell's background ignores Ctrl-C, and its children would inherit that.
        heed_interrupts = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        with subprocess.Popen(
            command, env=environment, cwd=tmp_path, text=True, preexec_fn=heed_interrupts, **pipes
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def answer(process, request, samples):
        """Wait for a request, speak, and return what was printed before the request."""
        before = ""
        while request not in (line := process.stderr.readline()):
            assert line, before
            before += line
        soundfile.write(tmp_path / "said.wav", samples, 8000)
        subprocess.run(
            ["paplay", "--latency-msec=200", tmp_path / "said.wav"], env=environment, check=True
        )
        return before

    alice, bob = ([own.source[0] for own in takes_of(who)] for who in (0, 1))
    with tdsv("enroll", "voices.tdsv", "alice", "--mic") as process:
        answer(process, "Take 1 of 3", np.clip(40 * alice[0] / alice[0].max(), -0.9, 0.9))
        assert "is clipped" in answer(process, "Take 1 of 3", alice[0])
        for number in (2, 3):
            assert "Good" in answer(process, f"Take {number} of 3", alice[number - 1])
        assert process.wait() == 0
    for samples, status in ((alice[3], 0), (bob[3], 1)):
        with tdsv("verify", "voices.tdsv", "alice", "--mic") as process:
            answer(process, "Say your pass-phrase", samples)
            assert process.wait() == status
    with tdsv("listen", "voices.tdsv") as process:
        answer(process, "Listening", np.r_[bob[3], alice[3]])
        assert process.stdout.readline().startswith("alice\t")
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stdout.read()) == (0, "")
