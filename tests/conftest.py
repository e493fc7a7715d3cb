import os

os.environ["SCIPY_ARRAY_API"] = "1"  # Before SciPy loads, or the array API check is skipped.
os.environ["MPLBACKEND"] = "Agg"

import copy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from sklearn.frozen import FrozenEstimator

from sklearn_tdsv import CepstralFeatures, PassphraseVerifier, UBMTransformer, read_audio
from sklearn_tdsv._embedding.speaker_embeddings import CAM_PLUS_PLUS
from sklearn_tdsv.cli._main import main
from sklearn_tdsv.datasets import make_passphrases, make_protocol

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpora():
    if not os.environ.get("TDSV_CORPORA"):
        pytest.skip("needs real speech: set TDSV_CORPORA to the folder of protocols")
    return Path(os.environ["TDSV_CORPORA"])


@pytest.fixture(scope="session")
def models():
    if not Path(os.environ.get("TDSV_MODELS", ""), CAM_PLUS_PLUS).exists():
        pytest.skip("needs CAM++ in the folder that TDSV_MODELS names")


@pytest.fixture(scope="session")
def say_digits(corpora):
    def say(who, digits, take):
        paths = (corpora / f"fsdd/recordings/{own}_{who}_{take}.wav" for own in digits)
        return np.concatenate([np.pad(read_audio(path)[0], 300) for path in paths])

    return say


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def voices():
    return make_passphrases(n_speakers=12, n_phrases=2, n_sessions=4, n_free=2)


@pytest.fixture(scope="session")
def takes_of(voices):
    def select(speaker, phrase=0):
        wanted = (voices.speakers == f"synthetic{speaker:02}") & (
            voices.phrases == ("" if phrase is None else f"phrase{phrase}")
        )
        return [voices.audio[at] for at in np.flatnonzero(wanted)]

    return select


@pytest.fixture(scope="session")
def front_end(voices):
    return CepstralFeatures().fit(voices.audio)


@pytest.fixture(scope="session")
def utterances(voices, front_end):
    return front_end.transform(voices.audio)


@pytest.fixture(scope="session")
def ubm(front_end):
    background = make_passphrases(n_speakers=10, n_phrases=6, n_sessions=1, random_state=1)
    return FrozenEstimator(UBMTransformer(32).fit(front_end.transform(background.audio)))


@pytest.fixture(scope="session")
def protocol_folder(voices, tmp_path_factory):
    folder = tmp_path_factory.mktemp("protocol")
    make_protocol(folder, voices.audio, voices.speakers, voices.phrases, voices.sessions)
    return folder


@pytest.fixture(scope="session")
def _enrolled(takes_of):
    verifier = PassphraseVerifier.pretrained()
    verifier.enroll("alice", takes_of(0)[:3], takes_of(0, None)[:1])
    return verifier.enroll("bob", takes_of(1)[:3])


@pytest.fixture
def verifier(_enrolled):
    return copy.deepcopy(_enrolled)


@pytest.fixture
def saved(verifier, tmp_path):
    verifier.save(tmp_path / "voices.tdsv")
    return tmp_path / "voices.tdsv"


@pytest.fixture
def tdsv(capsys):
    """Run the command in this process; return its status, output and errors."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return (stop.value.code, *capsys.readouterr())

    return run
