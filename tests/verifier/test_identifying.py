"""`identify` among so many people that it scores only the likeliest."""

import numpy as np
import pytest

from sklearn_tdsv import PassphraseVerifier, datasets, read_audio
from sklearn_tdsv._verifier import identifying


@pytest.fixture(scope="module")
def crowd(corpora, tmp_path_factory):
    protocol, verifier = (
        datasets.load_protocol(corpora / "commands"),
        PassphraseVerifier.pretrained(),
    )
    for name, takes in protocol.models.items():
        verifier.enroll(name, takes, check_takes=False)
    verifier.save(path := tmp_path_factory.mktemp("crowd") / "crowd.tdsv")
    targets = np.flatnonzero(protocol.kinds == "target")[::6]
    return path, [(protocol.claims[at], protocol.tests[at]) for at in targets]


def test_the_shortlist_gives_the_answer_of_a_full_search(crowd, monkeypatch):
    verifier = PassphraseVerifier.load(crowd[0])
    attempts = [own for _, own in crowd[1]]
    said = [read_audio(own)[0] for own in attempts[:12]]
    attempts += [(np.concatenate(said[at : at + 3 + at]), 16_000) for at in range(6)]
    found = list(map(verifier.identify, attempts))
    assert verifier.roster_.index is not None
    monkeypatch.setattr(identifying, "MOST_SEARCHED", 1000)
    assert found == list(map(verifier.identify, attempts)) and sum(map(bool, found)) > 20


def test_it_follows_changes_here_and_in_the_file(crowd, tmp_path):
    PassphraseVerifier.load(crowd[0]).save(path := tmp_path / "crowd.tdsv")
    verifier = PassphraseVerifier.load(path)
    name, attempt = next(own for own in crowd[1] if verifier.identify(own[1]) == own[0])
    voiceprint = verifier.get_voiceprint(name)
    with PassphraseVerifier.editing(path) as other:
        other.remove(name)
    assert verifier.identify(attempt) is None
    with PassphraseVerifier.editing(path) as other:
        other.enroll("new", voiceprint)
    assert verifier.identify(attempt) == "new"
    assert verifier.remove("new").enroll("unsaved", voiceprint).identify(attempt) == "unsaved"
