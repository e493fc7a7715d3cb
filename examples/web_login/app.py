"""A web login by prompted digits, with voiceprints in the application's own SQLite table.

    python examples/web_login/app.py [--port 8000] [--database logins.sqlite]

It needs the `web` extra, and listens on loopback only. Anybody can sign up under a free name.
Prompts stop a recording of the owner. They do not stop a cloned voice or live splicing, so add
another factor for anything of value.
"""

import argparse
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Query, Request
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse, JSONResponse

from sklearn_tdsv import AudioError, EnrollmentError, PassphraseVerifier, Voiceprint

DIGITS, N_TAKES = list("0123456789"), 3
MOST_ATTEMPTS, LOCKOUT_SECONDS = 5, 15 * 60
PROMPT_SECONDS, SIGN_UP_SECONDS = 60, 30 * 60
MOST_BYTES, MOST_SIGN_UPS = 500_000, 20
TABLES = """
CREATE TABLE IF NOT EXISTS users (name TEXT PRIMARY KEY, voiceprint BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS attempts (token TEXT PRIMARY KEY, name TEXT, time REAL, prompt TEXT);
"""

Name = Annotated[str, Query(pattern=r"^\w[\w .-]{0,39}$")]


async def recording(request: Request) -> bytes:
    """Read a request's body, but no more of it than a recording can be."""
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > MOST_BYTES:
            raise HTTPException(413, "The recording is too long.")
    return bytes(body)


Audio = Annotated[bytes, Depends(recording)]


@dataclass
class SignUp:
    """The takes of someone who has yet to finish. They are never written to disk."""

    name: str
    started: float = field(default_factory=time.time)
    takes: dict[str, list[bytes]] = field(default_factory=lambda: {own: [] for own in DIGITS})

    def next_step(self, advice: str = "") -> dict:
        """Go round the digits three times, since a word said thrice in a row varies too little."""
        digit = min(DIGITS, key=lambda own: len(self.takes[own]))
        done = sum(map(len, self.takes.values()))
        return {"say": digit, "done": done, "of": N_TAKES * len(DIGITS), "advice": advice}


def make_app(database: Path) -> FastAPI:
    """Build the application around one verifier, which all requests share."""
    verifier, lock = PassphraseVerifier.pretrained(), threading.Lock()
    sign_ups: dict[str, SignUp] = {}

    @contextmanager
    def transaction() -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(database)) as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def voiceprint_of(name: str) -> Voiceprint | None:
        with transaction() as tables:
            row = tables.execute("SELECT voiceprint FROM users WHERE name = ?", (name,)).fetchone()
        return row and Voiceprint.from_bytes(row[0])

    database.touch(0o600)  # It holds biometric data.
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(TABLES)
    app = FastAPI()
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])

    @app.exception_handler(AudioError)
    def bad_audio(request: Request, error: AudioError) -> JSONResponse:
        return JSONResponse({"detail": "The recording cannot be used. Try again."}, 400)

    @app.get("/")
    def page() -> FileResponse:
        return FileResponse(Path(__file__).with_name("index.html"))

    @app.post("/sign-ups")
    def start_sign_up(name: Name) -> dict:
        if voiceprint_of(name):
            raise HTTPException(409, "That name is taken.")
        with lock:
            for token, own in list(sign_ups.items()):
                if own.started < time.time() - SIGN_UP_SECONDS:
                    del sign_ups[token]
            if len(sign_ups) >= MOST_SIGN_UPS:
                raise HTTPException(429, "Too many people are signing up. Try later.")
            sign_ups[token := secrets.token_urlsafe()] = own = SignUp(name)
        return {"token": token, **own.next_step()}

    @app.post("/sign-ups/{token}")
    def add_take(token: str, audio: Audio) -> dict:
        report = verifier.check_take(audio)
        with lock:
            if (own := sign_ups.get(token)) is None:
                raise HTTPException(404, "This sign-up has expired. Start again.")
            if not report:
                return own.next_step(report.message)
            own.takes[own.next_step()["say"]].append(audio)
            if (step := own.next_step())["done"] < step["of"]:
                return step
            try:
                voiceprint = verifier.make_voiceprint(words=own.takes)
            except EnrollmentError as error:
                del own.takes[error.word][error.position]
                return own.next_step(str(error))
            del sign_ups[token]
        try:
            with transaction() as tables:
                tables.execute("INSERT INTO users VALUES (?, ?)", (own.name, voiceprint.to_bytes()))
        except sqlite3.IntegrityError:
            raise HTTPException(409, "That name was taken meanwhile.") from None
        return {"enrolled": own.name}

    @app.post("/attempts")
    def start_attempt(name: Name) -> dict:
        """Count a prompt as an attempt, or an impostor could ask until one suits a recording."""
        if (voiceprint := voiceprint_of(name)) is None:
            raise HTTPException(404, "Nobody has that name.")
        prompt, token = verifier.make_prompt(voiceprint), secrets.token_urlsafe()
        with transaction() as tables:
            tables.execute("DELETE FROM attempts WHERE time < ?", (time.time() - LOCKOUT_SECONDS,))
            [(n_made,)] = tables.execute("SELECT count(*) FROM attempts WHERE name = ?", (name,))
            if n_made >= MOST_ATTEMPTS:
                raise HTTPException(429, "Too many attempts. Try again in 15 minutes.")
            row = token, name, time.time(), " ".join(prompt)
            tables.execute("INSERT INTO attempts VALUES (?, ?, ?, ?)", row)
        return {"token": token, "say": " ".join(prompt), "left": MOST_ATTEMPTS - n_made - 1}

    @app.post("/attempts/{token}")
    def finish_attempt(token: str, audio: Audio) -> dict:
        with transaction() as tables:  # A prompt is used up before its recording is looked at.
            row = tables.execute(
                "SELECT name, prompt FROM attempts WHERE token = ? AND time > ? AND prompt NOTNULL",
                (token, time.time() - PROMPT_SECONDS),
            ).fetchone()
            tables.execute("UPDATE attempts SET prompt = NULL WHERE token = ?", (token,))
        if row is None:
            raise HTTPException(404, "That prompt has expired. Ask for another.")
        name, prompt = row
        if not verifier.verify(voiceprint_of(name), audio, prompt=prompt):
            # Advice on the recording helps the owner. A score or a reason would guide an impostor.
            return {"accepted": False, "advice": verifier.check_take(audio).message}
        with transaction() as tables:
            tables.execute("DELETE FROM attempts WHERE name = ?", (name,))
        return {"accepted": True, "name": name}  # A real application starts its session here.

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--database", type=Path, default=Path("logins.sqlite"))
    options = parser.parse_args()
    uvicorn.run(make_app(options.database), host="127.0.0.1", port=options.port, access_log=False)
