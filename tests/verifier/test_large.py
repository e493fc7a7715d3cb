"""The large pretrained verifier, on real speech."""

import copy
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import soxr

from sklearn_tdsv import (
    AudioError,
    PassphraseVerifier,
    SpeakerEmbeddings,
    Voiceprint,
    datasets,
    metrics,
    read_audio,
)
from sklearn_tdsv._embedding.speaker_embeddings import CAM_PLUS_PLUS
from sklearn_tdsv.evaluation import evaluate


@pytest.fixture(scope="module")
def _large(models):
    return PassphraseVerifier.pretrained(size="large")


@pytest.fixture
def large(_large):
    return copy.copy(_large)


@pytest.fixture(scope="module")
def sentence(corpora):
    return lambda who, take, words=1: corpora / f"sentences/audio/{who:02}/{words:02}_{take}.flac"


def test_it_knows_owners_in_another_mood_and_their_near_misses(large, corpora):
    protocol = datasets.load_protocol(corpora / "sentences")
    result, kinds = evaluate(protocol, large), protocol.kinds
    for kind, evidence, most in (
        ("impostor_known", "voice", 0.07),
        ("wrong_phrase", "phrase", 0.03),
    ):
        chosen = np.isin(kinds, ["target", kind])
        assert metrics.eer(kinds[chosen] == "target", result.evidence[evidence][chosen]) < most
        assert np.mean(result.scores[kinds == kind] >= result.threshold) <= 0.02
    assert np.mean(result.scores[kinds == "target"] >= result.threshold) > 0.65


def test_voiceprints_and_model_files_give_the_same_decision(large, sentence, tmp_path):
    voiceprint = large.make_voiceprint(
        [sentence(3, take) for take in range(3)], [sentence(3, 0, 2)]
    )
    decision = large.verify(Voiceprint.from_bytes(voiceprint.to_bytes()), sentence(3, 3))
    large.enroll("alice", voiceprint).save(tmp_path / "large.tdsv")
    loaded = PassphraseVerifier.load(tmp_path / "large.tdsv")
    assert decision and loaded.verify("alice", sentence(3, 3)) == decision
    assert loaded.add_takes("alice", [sentence(3, 3)]).identify(sentence(3, 4)) == "alice"
    assert loaded.verify("alice", (np.zeros(16_000), 16_000)).reason == "no speech"
    with pytest.raises(ValueError, match="made with background"):
        PassphraseVerifier.pretrained().verify(voiceprint, sentence(3, 3))


@pytest.mark.parametrize("rate", [8000, 48_000])
def test_the_phrase_is_found_in_a_recording_and_in_a_stream(large, sentence, rate):
    def said(*which):
        return soxr.resample(*read_audio(sentence(*which)), rate)

    large.enroll("alice", [(said(3, take), rate) for take in range(3)])
    before = np.r_[said(20, 3), said(3, 3, 2)]
    stream = np.r_[before, said(3, 3), said(20, 3, 2)]
    alone, found = (large.verify("alice", (own, rate)) for own in (said(3, 3), stream))
    [heard] = large.listen(np.array_split(stream, 50), rate)
    for own in (found, heard):
        assert own and own.start == pytest.approx(alone.start + len(before) / rate, abs=0.2)
    assert not large.verify("alice", (before, rate))


def test_the_networks_hear_only_the_phrase_of_a_long_recording(large, sentence, monkeypatch):
    large.enroll("alice", [sentence(3, take) for take in range(3)])
    said = [read_audio(sentence(*own), 16_000)[0] for own in ((20, 3), (3, 3), (20, 3, 2))]
    lengths, run = [], SpeakerEmbeddings._run

    def counted(self, network, samples):
        lengths.append(len(samples))
        return run(self, network, samples)

    monkeypatch.setattr(SpeakerEmbeddings, "_run", counted)
    assert large.verify("alice", (np.concatenate(said), 16_000))
    assert len(lengths) == 1 and lengths[0] <= len(said[1])


def test_a_networks_refusal_of_a_cut_names_its_trial(large, sentence, monkeypatch):
    large.enroll("alice", [sentence(3, take) for take in range(3)])
    said = [read_audio(sentence(*own), 16_000)[0] for own in ((20, 3), (3, 3), (20, 3, 2))]
    silence = np.zeros(16_000), 16_000

    def refuse(*_):
        raise ValueError("is refused")

    monkeypatch.setattr(SpeakerEmbeddings, "_run", refuse)
    with pytest.raises(AudioError, match=r"^recording 3 is refused$"):
        large.score_trials([silence] * 3 + [(np.concatenate(said), 16_000)], ["alice"] * 4)


def test_prompts(large, say_digits):
    words = {
        digit: [(say_digits("jackson", digit, n), 8000) for n in range(3)] for digit in "01234"
    }
    large.enroll_words("jackson", words, check_takes=False)
    attempts = [("jackson", "3041"), ("jackson", "3021"), ("theo", "3041"), ("lucas", "3041")]
    found = [
        large.verify("jackson", (say_digits(*own, 5), 8000), prompt="3 0 4 1") for own in attempts
    ]
    assert list(map(bool, found)) == [True, False, False, False]


def test_fit_and_calibrate_adapt_it_and_never_lower_the_bar_for_near_misses(large, corpora):
    protocol = datasets.load_protocol(corpora / "commands")
    others, near_misses = protocol.background, large.system_.calibration["phrase"].quantiles
    before = large.background_
    large.fit(others.audio[:300], others.speakers[:300], others.phrases[:300])
    rows = np.flatnonzero(
        np.char.endswith(protocol.claims, "_yes")
        & np.isin(protocol.kinds, ["target", "impostor_known"])
    )
    trials = replace(
        protocol,
        models={name: protocol.models[name] for name in set(protocol.claims[rows])},
        claims=protocol.claims[rows],
        tests=[protocol.tests[at] for at in rows],
    )
    result, is_target = evaluate(trials, large), protocol.kinds[rows] == "target"
    accepted = result.scores >= result.threshold
    assert (
        large.background_ != before
        and accepted[is_target].mean() > 0.7
        and accepted[~is_target].mean() < 0.02
    )
    for name, takes in trials.models.items():
        large.enroll(name, takes, check_takes=False)
    large.calibrate(trials.tests, trials.claims, is_target)
    assert large.false_reject_rate_ <= 1 - accepted[is_target].mean()
    assert (large.system_.calibration["phrase"].quantiles >= near_misses).all()


def test_the_commands_take_a_size(models, sentence, tdsv, tmp_path):
    takes, model = [sentence(3, take) for take in range(3)], tmp_path / "voices.tdsv"
    assert tdsv("enroll", model, "alice", *takes, "--keep-audio")[0] == 0
    assert "not of size 'large'" in tdsv("enroll", model, "bob", *takes, "--size", "large")[2]
    assert tdsv("upgrade", model, "--pretrained", "--size", "large")[0] == 0
    assert tdsv("upgrade", model, "--pretrained")[0] == 0  # It keeps its size.
    assert tdsv("enroll", model, "bob", sentence(20, 0), "--size", "large")[0] == 0
    assert [tdsv("verify", model, own, sentence(3, 3))[0] for own in ("alice", "bob")] == [0, 1]


def test_another_model_under_the_same_name_is_refused(models, tmp_path, monkeypatch):
    model = onnx.load(shutil.copy(Path(os.environ["TDSV_MODELS"], CAM_PLUS_PLUS), tmp_path))
    largest = max(model.graph.initializer, key=lambda own: len(own.raw_data))
    largest.raw_data = bytes(len(largest.raw_data))
    (tmp_path / CAM_PLUS_PLUS).unlink()
    onnx.save(model, tmp_path / CAM_PLUS_PLUS)
    monkeypatch.setenv("TDSV_MODELS", str(tmp_path))
    with pytest.raises(ValueError, match="not the model that this front end was fitted with"):
        PassphraseVerifier.pretrained(size="large")
    with pytest.raises(ValueError, match="size must be one of"):
        PassphraseVerifier.pretrained(size="../huge")


def test_on_a_telephone_the_embedding_cannot_outvote_the_default_system(large, sentence):
    def leads(rate):
        takes, attempts = (
            [read_audio(sentence(3, take), rate) for take in own]
            for own in (range(3), range(3, 10))
        )
        fused, alone = (
            np.array([own.verify(person, attempt).evidence["voice"] for attempt in attempts])
            for own in (large, PassphraseVerifier.pretrained())
            for person in [own.make_voiceprint(takes)]
        )
        return fused - np.maximum(alone, 1)

    assert leads(8000).max() < 0.35 and leads(16_000).max() > 0.6
