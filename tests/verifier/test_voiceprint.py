import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_tdsv import (
    EnrollmentError,
    PassphraseVerifier,
    Voiceprint,
    VoiceprintError,
    make_engine,
    read_audio,
)
from sklearn_tdsv._base.container import from_container, to_container
from sklearn_tdsv.datasets import make_passphrases

MAGIC = b"TDSVoice"


@pytest.fixture(scope="module")
def other_verifier():
    data = make_passphrases(n_speakers=15, n_phrases=3, n_sessions=2, random_state=3)
    verifier = PassphraseVerifier(engine=make_engine("ebd", n_components=32))
    return verifier.fit(data.audio, data.speakers, data.phrases)


def test_a_voiceprint_goes_wherever_a_name_does(verifier, takes_of):
    fresh, attempt, free = PassphraseVerifier.pretrained(), takes_of(0)[3], takes_of(0, None)
    made = fresh.make_voiceprint(takes_of(0)[:3], free[:1])
    assert fresh.names_ == [] and not made.has_audio and b"fLaC" not in made.to_bytes()
    for twin in (
        Voiceprint.from_bytes(memoryview(made.to_bytes())),
        pickle.loads(pickle.dumps(made)),
    ):
        assert twin == made == verifier.get_voiceprint("alice")
        assert fresh.verify(twin, attempt, free[1]) == verifier.verify("alice", attempt, free[1])
    scores = verifier.score_trials([attempt] * 3, [made, "alice", "bob"])
    assert scores[0] == scores[1] > scores[2]
    assert fresh.enroll("anna", made).identify(attempt) == "anna"
    for act in (fresh.verify, fresh.add_takes):
        with pytest.raises(ValueError, match=r"^.{,80}Voiceprint\.from_bytes\.$"):
            act(made.to_bytes(), attempt)


def test_it_holds_no_threshold(takes_of):
    lax, strict = (PassphraseVerifier.pretrained(rate) for rate in (0.1, 0.001))
    assert lax.make_voiceprint(takes_of(0)[:3]) == strict.make_voiceprint(takes_of(0)[:3])


def test_three_takes_of_two_seconds_fit_in_100_kb(corpora):
    def two_seconds(session):
        paths = [corpora / f"phrases/audio/s01/p{phrase}_{session}.flac" for phrase in (0, 1)]
        return np.concatenate([read_audio(path)[0] for path in paths])[:32_000], 16_000

    made = PassphraseVerifier.pretrained().make_voiceprint(list(map(two_seconds, (1, 2, 3))))
    assert len(made.to_bytes()) <= 100_000


def test_another_background_is_refused(other_verifier, voiceprint, takes_of):
    for act in (
        lambda: other_verifier.verify(voiceprint, takes_of(1)[3]),
        lambda: other_verifier.enroll("bob", voiceprint),
        lambda: other_verifier.add_takes(voiceprint, takes_of(1)[3:]),
    ):
        with pytest.raises(VoiceprintError, match=f"{voiceprint.background}.*enroll the person"):
            act()
    with pytest.raises(VoiceprintError, match="keep_audio"):
        other_verifier.upgrade(voiceprint)


@given(place=st.floats(0, 1, exclude_max=True), cut=st.booleans())
def test_damaged_bytes_are_refused(voiceprint, place, cut):
    content = bytearray(voiceprint.to_bytes())
    at = int(place * len(content))
    content[at] ^= 1
    with pytest.raises(VoiceprintError, match="damaged"):
        Voiceprint.from_bytes(content[:at] if cut else content)


@pytest.mark.parametrize(
    "change",
    [
        lambda own: own["frames"].update(
            {name: part[:, :9] for name, part in own["frames"].items()}
        ),
        lambda own: own["frames"].update(codes=own["frames"]["codes"][:3]),
        lambda own: own["frames"].update(low=own["frames"]["low"] * np.float32("nan")),
        lambda own: own.update(weights=None),
        lambda own: own["weights"].update(low=-own["weights"]["low"] - 9),
        lambda own: own["columns"].pop("phrase"),
        lambda own: own["columns"].update(phrase=own["frames"]),
        lambda own: own["columns"].update(voice_commonness=own["frames"]),
    ],
)
def test_nonsense_with_a_good_checksum_reaches_no_kernel(verifier, voiceprint, takes_of, change):
    tree = from_container(MAGIC, 1, voiceprint.to_bytes())
    for entry in tree["recordings"]:
        change(entry["utterances"][0])
    with pytest.raises(VoiceprintError, match="damaged"):
        verifier.verify(Voiceprint.from_bytes(to_container(MAGIC, 1, tree)), takes_of(1)[3])


def test_other_things_are_refused():
    with pytest.raises(VoiceprintError, match=r"version 2.*Upgrade"):
        Voiceprint.from_bytes(to_container(MAGIC, 2, {}))
    for thing in ("text", None, b"", pickle.dumps([])):
        with pytest.raises(VoiceprintError):
            Voiceprint.from_bytes(thing)


def test_kept_audio_moves_a_person_to_another_engine(verifier, other_verifier, takes_of):
    kept = verifier.make_voiceprint(takes_of(2)[:2], takes_of(2, None), keep_audio=True)
    moved = other_verifier.upgrade(verifier.add_takes(kept, takes_of(2)[2:3], confirmed=True))
    enrolled = other_verifier.make_voiceprint(takes_of(2)[:2], takes_of(2, None))
    enrolled = other_verifier.add_takes(enrolled, takes_of(2)[2:3], confirmed=True)
    scores = other_verifier.score_trials(takes_of(2)[3:] * 2, [moved, enrolled])
    assert (
        moved.has_audio and moved.n_takes == 3 and scores[0] == pytest.approx(scores[1], abs=0.05)
    )
    assert verifier.verify(verifier.upgrade(moved), takes_of(2)[3])


def test_a_file_is_upgraded_whole_or_not_at_all(saved, other_verifier, takes_of, tdsv):
    copy.copy(other_verifier).save(target := saved.with_name("target.tdsv"))
    with PassphraseVerifier.editing(saved) as verifier:
        verifier.enroll("alice", takes_of(0)[:3], replace=True, keep_audio=True)
    before = saved.read_bytes()
    status, _, errors = tdsv("upgrade", saved, "--to", target)
    assert status == 2 and "'bob' cannot be moved" in errors and saved.read_bytes() == before
    assert tdsv("remove", saved, "bob")[0] == tdsv("upgrade", saved, "--to", target)[0] == 0
    upgraded = PassphraseVerifier.load(saved)
    assert upgraded.background_ == other_verifier.background_
    assert upgraded.verify("alice", takes_of(0)[3]) and not upgraded.verify("alice", takes_of(1)[3])


def test_added_takes_are_bounded_and_the_first_three_stay(verifier):
    audio = make_passphrases(n_speakers=1, n_phrases=1, n_sessions=12).audio
    followed = first = verifier.make_voiceprint(audio[:3])
    for take in audio[3:11]:
        followed = verifier.add_takes(followed, [take])
    assert first.n_takes == 3 and verifier.names_ == ["alice", "bob"]
    verifier.enroll("a", followed).enroll("b", [*audio[:3], *audio[8:11]])
    kept, expected = (verifier.scorer_.models_[name].takes.voice.vectors for name in "ab")
    np.testing.assert_array_equal(kept, expected)
    assert verifier.verify(followed, audio[11])


def test_added_takes_are_checked(verifier, takes_of):
    before = verifier.get_voiceprint("alice")
    refused = {
        "copy": (np.pad(takes_of(0)[0].source[0], (37, 0)), 8000),
        "other phrase": takes_of(0, 1)[0],
        "no speech": (np.zeros(8000), 8000),
    }
    for code, take in refused.items():
        with pytest.raises(EnrollmentError) as error:
            verifier.add_takes("alice", [takes_of(0)[3], take])
        assert (error.value.code, error.value.position) == (code, 1)
    for stranger in range(1, 12):
        with pytest.raises(EnrollmentError, match="does not sound like"):
            verifier.add_takes("alice", takes_of(stranger)[:1])
    assert verifier.get_voiceprint("alice") == before
    assert verifier.add_takes("alice", takes_of(0)[3:]).get_voiceprint("alice").n_takes == 4


def test_only_a_confirmed_take_is_added_that_verify_would_reject(voiceprint, takes_of):
    strict, take = PassphraseVerifier.pretrained(1e-300), takes_of(1)[3]
    assert not strict.verify(voiceprint, take)
    with pytest.raises(EnrollmentError, match="`verify` would reject"):
        strict.add_takes(voiceprint, [take], check_takes=False)
    assert strict.add_takes(voiceprint, [take], confirmed=True).n_takes == 4
