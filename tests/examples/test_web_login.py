"""The web login, through its own page in Chromium and through its routes."""

import io
import runpy
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import httpx
import numpy as np
import pytest
import soundfile
from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright

APP = Path(__file__).parents[2] / "examples/web_login/app.py"


def wav(samples):
    soundfile.write(file := io.BytesIO(), samples, 8000, format="WAV")
    return file.getvalue()


@pytest.fixture
def client(tmp_path):
    app = runpy.run_path(APP)["make_app"](tmp_path / "logins.sqlite")
    return TestClient(app, base_url="http://localhost")


def sign_up(client, say_digits, n_takes=30):
    step = client.post("/sign-ups?name=Zoë").json()
    url = f"/sign-ups/{step['token']}"
    for n in range(n_takes):
        step = client.post(url, content=wav(say_digits("jackson", step["say"], n // 10))).json()
    return url, step


def test_a_prompt_serves_once_and_attempts_run_out(client, say_digits, tmp_path):
    assert sign_up(client, say_digits)[1] == {"enrolled": "Zoë"}
    assert client.post("/sign-ups?name=Zoë").status_code == 409
    for left in (4, 3, 2, 1, 0):
        attempt = client.post("/attempts?name=Zoë").json()
        url, said = f"/attempts/{attempt['token']}", attempt["say"].split()
        answer = client.post(url, content=wav(say_digits("george", said, 5))).json()
        assert attempt["left"] == left and answer == {"accepted": False, "advice": ""}
        assert client.post(url, content=wav(say_digits("jackson", said, 5))).status_code == 404
    assert client.post("/attempts?name=Zoë").status_code == 429
    assert (tmp_path / "logins.sqlite").stat().st_mode & 0o077 == 0


def test_bad_uploads_get_a_message(client, say_digits):
    url, _ = sign_up(client, say_digits, 0)
    assert client.post(url, content=b"not audio").status_code == 400
    assert client.post(url, content=bytes(600_000)).status_code == 413
    assert "no speech" in client.post(url, content=wav(np.zeros(8000))).json()["advice"]


@pytest.fixture
def server(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with subprocess.Popen([sys.executable, APP, "--port", str(port)], cwd=tmp_path) as process:
        try:
            while process.poll() is None:
                with suppress(httpx.ConnectError):
                    httpx.get(f"http://127.0.0.1:{port}", trust_env=False)
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_signing_up_and_logging_in_with_a_fake_microphone(server, say_digits, tmp_path):
    microphone = tmp_path / "microphone.wav"  # Chromium reads it anew for each recording.
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    flags += [f"--use-file-for-fake-audio-capture={microphone}%noloop"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=flags
        ).new_page()

        def speak(samples):
            soundfile.write(microphone, np.pad(samples, (800, 0)), 8000)
            page.get_by_role("button", name="Record").click()
            page.get_by_role("button", name="Stop").wait_for()
            page.wait_for_timeout(len(samples) / 8 + 200)
            with page.expect_response("**/*/*", timeout=90_000):
                page.get_by_role("button", name="Stop").click()
            expect(page.locator("#record")).to_have_text("Record")

        def log_in(who, said=None):
            page.get_by_role("button", name="Log in").click()
            page.locator("#say").wait_for()
            prompt = page.inner_text("#say").split()
            page.screenshot(path=tmp_path / "prompt.png")
            speak(say_digits(who, said or prompt, 4))
            return prompt, page.inner_text("#message")

        page.goto(server)
        page.fill("#name", "Jackson")
        page.get_by_role("button", name="Sign up").click()
        speak(np.zeros(2000))
        expect(page.get_by_role("status")).to_contain_text("no speech")
        page.screenshot(path=tmp_path / "advice.png")
        used = dict.fromkeys("0123456789", 0)
        while page.locator("#say").is_visible():
            digit = page.inner_text("#say")
            speak(say_digits("jackson", digit, (0, 1, 2, 9, 8, 7)[used[digit]]))
            used[digit] += 1
        expect(page.get_by_role("status")).to_contain_text("You can now log in")

        earlier, message = log_in("george")
        assert message == "Not accepted. Attempts left: 4."
        assert log_in("jackson", earlier)[1].startswith("Not accepted")
        # The prompts are not seeded, and an owner may fail one.
        assert any(log_in("jackson")[1] == "Welcome, Jackson." for _ in range(3))
    with closing(sqlite3.connect(tmp_path / "logins.sqlite")) as tables:
        assert tables.execute("SELECT name FROM users").fetchall() == [("Jackson",)]
