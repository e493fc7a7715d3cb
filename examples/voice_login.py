"""
A voice login
=============

Enroll, save, load and verify. With no files it uses synthetic voices::

    python examples/voice_login.py [TAKE TAKE TAKE ATTEMPT ...]
"""

import sys
import tempfile
from pathlib import Path

from sklearn_tdsv import PassphraseVerifier
from sklearn_tdsv.datasets import make_passphrases

if len(sys.argv) > 4:
    takes, attempts = sys.argv[1:4], {path: path for path in sys.argv[4:]}
else:
    audio = make_passphrases(n_speakers=2, n_phrases=2, n_sessions=4).audio
    takes = audio[:3]
    attempts = {
        "synthetic Alice": audio[3],
        "her other phrase": audio[4],
        "another voice": audio[8],
    }

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "voices.tdsv")
    PassphraseVerifier.pretrained().enroll("alice", takes).save(path)
    verifier = PassphraseVerifier.load(path)

for who, attempt in attempts.items():
    decision = verifier.verify("alice", attempt)
    print(f"{who}: {'accepted' if decision else 'rejected'}, score {decision.score:.2f}")
