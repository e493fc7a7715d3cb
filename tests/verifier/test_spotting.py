import io
import json
import sys
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from sklearn_tdsv import PassphraseVerifier, datasets, make_engine, read_audio
from sklearn_tdsv._verifier.calibration import best_of

RATE = 8000


@pytest.fixture(scope="module")
def said(takes_of):
    return lambda who, phrase=0, take=3: takes_of(who, phrase)[take].source[0]


@pytest.fixture(scope="module")
def stream(said):
    """Alice, Bob and Alice again, among other talk; and when each of the three begins."""
    parts = [said(4, 1), said(0), said(5), said(1), said(0, 1), said(0)]
    return np.concatenate(parts), np.cumsum([len(own) for own in parts])[::2] / RATE


def test_the_phrase_is_found_among_other_talk(verifier, said):
    alone, before = verifier.verify("alice", (said(0), RATE)), np.r_[said(4, 1), said(5, 1)]
    audio = np.r_[before, said(0), said(6, 1)], RATE
    found = verifier.verify("alice", audio)
    assert found and found.score == pytest.approx(alone.score, abs=0.5)
    expected = np.array([alone.start, alone.end]) + len(before) / RATE
    np.testing.assert_allclose([found.start, found.end], expected, atol=0.1)
    named = verifier.identify_decision(audio)
    assert (named.name, named.start, verifier.identify(audio)) == ("alice", found.start, "alice")
    assert not verifier.verify("bob", audio)
    assert verifier.verify("alice", (np.zeros(RATE), RATE)).start is None


@pytest.mark.parametrize("gain", [0.05, 20])
def test_the_level_of_what_surrounds_the_phrase_does_not_count(verifier, said, gain):
    around = [np.r_[own * said(4, 1), said(0), own * said(6, 1)] for own in (1, gain)]
    assert np.ptp(verifier.score_trials([(own, RATE) for own in around], ["alice"] * 2)) < 0.3


def test_the_best_of_many_chances_is_a_normal_deviate_again(rng):
    best = rng.normal(size=(100_000, 7)).max(axis=1)
    lowered = best_of(best, np.full(len(best), 7))
    assert np.mean(lowered > norm.isf(0.01)) == pytest.approx(0.01, abs=0.001)


def test_each_further_voice_in_an_attempt_costs_evidence(verifier, said):
    alone, with_others = (np.concatenate([said(who) for who in own]) for own in ([0], range(8)))
    scores = verifier.score_trials([(alone, RATE), (with_others, RATE)], ["alice"] * 2)
    assert scores[1] < scores[0] - 0.1


def test_real_owners_are_found_and_impostors_gain_nothing(corpora):
    protocol, verifier = (
        datasets.load_protocol(corpora / "commands"),
        PassphraseVerifier.pretrained(),
    )
    talk = [read_audio(own)[0] for own in sorted((corpora / "an4").rglob("*.flac"))[:40]]
    rng = np.random.default_rng(0)
    for name, takes in protocol.models.items():
        verifier.enroll(name, takes, check_takes=False)

    def rates(kind):
        rows = rng.permutation(np.flatnonzero(protocol.kinds == kind))[:300]
        clean = [read_audio(protocol.tests[at])[0] for at in rows]
        sides = (talk[n % 40] * 2 * own.std() / talk[n % 40].std() for n, own in enumerate(clean))
        inside = [
            np.r_[side[:32_000], own, side[-32_000:]]
            for own, side in zip(clean, sides, strict=True)
        ]
        scores = (
            verifier.score_trials([(one, 16_000) for one in own], protocol.claims[rows])
            for own in (clean, inside)
        )
        return [np.mean(own >= verifier.threshold_) for own in scores]

    clean, inside = rates("target")
    assert inside > clean - 0.05 > 0.7 and max(rates("impostor_known")) <= 0.01


def test_listening_names_each_phrase_within_half_a_second(verifier, stream):
    (samples, starts), read = stream, [0]

    def chunks():
        for read[0] in range(80, len(samples) + 80, 80):
            yield samples[read[0] - 80 : read[0]]

    heard = [(own, read[0] / RATE) for own in verifier.listen(chunks(), RATE)]
    assert [own.name for own, _ in heard] == ["alice", "bob", "alice"]
    for (decision, when), start in zip(heard, starts, strict=True):
        assert decision and start < decision.start < start + 0.4 and when < decision.end + 0.5


@settings(max_examples=8)
@given(seed=st.integers(0, 99), n_chunks=st.integers(2, 3000), rate=st.sampled_from([8000, 44_100]))
def test_the_size_of_the_chunks_changes_nothing(_enrolled, stream, seed, n_chunks, rate):
    samples = soxr.resample(stream[0][: 5 * RATE], RATE, rate)
    cuts = np.sort(np.random.default_rng(seed).integers(len(samples), size=n_chunks))
    expected = list(_enrolled.listen([samples], rate))
    assert expected and list(_enrolled.listen(np.split(samples, cuts), rate)) == expected


def test_integer_stereo_chunks_in_a_buffer_that_is_used_again(verifier, stream):
    whole, buffer = (stream[0] * 2**15).astype("i2"), np.empty((100, 2), "i2")

    def chunks():
        for start in range(0, len(whole) - 100, 100):
            buffer[:] = whole[start : start + 100, None]
            yield buffer

    assert [own.name for own in verifier.listen(chunks(), RATE, ["alice"])] == ["alice"] * 2


def test_listening_takes_constant_memory(verifier, stream):
    def peak(n_times):
        tracemalloc.start()
        assert (
            sum(1 for _ in verifier.listen((stream[0] for _ in range(n_times)), RATE))
            == 3 * n_times
        )
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(1) and peak(12) < 1.2 * peak(2)


def test_a_removal_counts_at_once_and_a_voiceprint_can_be_listened_for(verifier, stream):
    heard, kept = verifier.listen([stream[0]], RATE), verifier.get_voiceprint("alice")
    assert next(heard).name == "alice"
    verifier.remove("alice")
    assert [own.name for own in heard] == ["bob"]
    assert [own.name for own in verifier.listen([stream[0]], RATE, {"a": kept})] == ["a", "a"]
    assert not list(PassphraseVerifier.pretrained().listen([stream[0]], RATE))


def test_slips_in_listening_are_named(verifier, voices):
    for chunks, rate, message in (
        ([b"\0\0"], RATE, "Chunk 0 is no array"),
        ([np.zeros(9), np.full(9, np.nan)], RATE, "Chunk 1 holds samples that are NaN"),
        ([bytearray(8)], RATE, "Chunk 0 is no array"),
        ([np.zeros((3, 900))], RATE, "Chunk 0 has 900 channels"),
        ([], 6000, "below the model's 8000 Hz"),
        ("talk.wav", RATE, "iterable of sample arrays"),
    ):
        with pytest.raises(ValueError, match=message):
            list(verifier.listen(chunks, rate))
    other = PassphraseVerifier(engine=make_engine("gmm-ubm", n_components=4))
    with pytest.raises(ValueError, match="listen needs an engine"):
        other.fit(voices.audio, voices.speakers, voices.phrases).listen([], RATE)


@pytest.mark.parametrize("how", ["file", "piped wav", "piped mu-law"])
def test_the_listen_command(saved, stream, tdsv, tmp_path, monkeypatch, how):
    is_raw, path = how == "piped mu-law", tmp_path / "stream"
    soundfile.write(path, stream[0], RATE, "ULAW", format="RAW" if is_raw else "WAV")
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(path.read_bytes())))
    options = ["--format", "mulaw", "--rate", RATE] * is_raw
    status, output, _ = tdsv("listen", saved, path if how == "file" else "-", "--json", *options)
    names = [json.loads(own)["name"] for own in output.splitlines()]
    assert (status, names) == (0, ["alice", "bob", "alice"])
