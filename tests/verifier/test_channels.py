"""A channel that the takes and the attempts share must not let impostors in."""

from functools import cache

import numpy as np
import pytest
from scipy import signal

from sklearn_tdsv import PassphraseVerifier, datasets, read_audio
from sklearn_tdsv._verifier.system import enrollment_conditions
from sklearn_tdsv._verifier.voiceprint import join_entries, make_entry, speech_of

INTERCOM = signal.butter(6, [500, 2800], "band", fs=8000, output="sos")


@cache
def narrow(audio):
    return signal.sosfilt(INTERCOM, read_audio(audio, 8000)[0]), 8000


def lift(voiceprint):
    return enrollment_conditions(speech_of(voiceprint))["colouration"]


@pytest.fixture(scope="module")
def protocol(corpora):
    return datasets.load_protocol(corpora / "fsdd/three")


@pytest.fixture(scope="module")
def people(protocol):
    verifier = PassphraseVerifier.pretrained()
    return {
        name: verifier.make_voiceprint(list(map(narrow, takes)), check_takes=False)
        for name, takes in protocol.models.items()
    }


def trials(protocol, people, kind):
    rows = np.flatnonzero(protocol.kinds == kind)
    return [narrow(protocol.tests[at]) for at in rows], [
        people[own] for own in protocol.claims[rows]
    ]


def accepted(verifier, *arguments):
    return np.mean(verifier.score_trials(*trials(*arguments)) >= verifier.threshold_)


def test_a_narrow_channel_lets_no_more_impostors_in(protocol, people):
    verifier = PassphraseVerifier.pretrained()
    assert accepted(verifier, protocol, people, "impostor_known") <= 0.01
    assert accepted(verifier, protocol, people, "target") > 0.25


def test_a_second_utterance_is_charged_for_the_channel_too(verifier, takes_of):
    def scores(colouration):
        [take] = speech_of(verifier.make_voiceprint(takes_of(0)[:1]))
        take[0].columns["colouration"][:] = colouration
        person = join_entries(verifier.background_, [make_entry(take)])
        decisions = (verifier.verify(person, takes_of(1)[3], own) for own in (None, second))
        return np.array([own.evidence["voice"] for own in decisions])

    second = takes_of(1, None)[0]
    alone, joint = scores(1) - scores(2)
    assert alone >= 1 and joint == pytest.approx(2 * alone)


def test_takes_that_do_not_tell_their_channel_go_by_the_attempt(protocol, people):
    """As those of format 1 do not."""

    def untold(voiceprint):
        takes = [own[0] for own in speech_of(voiceprint)]
        for take in takes:
            del take.columns["colouration"]
        return join_entries(voiceprint.background, [make_entry((own,)) for own in takes])

    old = {name: untold(own) for name, own in people.items()}
    assert accepted(PassphraseVerifier.pretrained(), protocol, old, "impostor_known") <= 0.01


def test_calibrating_through_a_channel_does_not_charge_for_it_twice(protocol, people):
    verifier = PassphraseVerifier.pretrained()
    for name, voiceprint in people.items():
        verifier.enroll(name, voiceprint)
    rows = np.flatnonzero(np.isin(protocol.kinds, ["target", "impostor_known"]))
    attempts = [narrow(protocol.tests[at]) for at in rows]
    verifier.calibrate(attempts, protocol.claims[rows], protocol.kinds[rows])
    assert 0.004 < accepted(verifier, protocol, people, "impostor_known") <= 0.011
    assert accepted(verifier, protocol, people, "target") > 0.55


def test_fit_allows_for_the_channel_of_its_background(voices):
    verifier = PassphraseVerifier().fit(
        list(map(narrow, voices.audio)), voices.speakers, voices.phrases
    )
    said = np.flatnonzero(voices.phrases != "")
    lifts = [
        lift(verifier.make_voiceprint([narrow(voices.audio[at])], check_takes=False)) for at in said
    ]
    usual = verifier.system_.calibration["voice"].origins["colouration"]
    assert usual > 0.3 and usual == pytest.approx(np.mean(lifts), abs=0.01)


def test_one_narrow_take_counts_at_any_level(protocol):
    verifier, (first, *others) = (
        PassphraseVerifier.pretrained(),
        next(iter(protocol.models.values())),
    )
    samples, rate = narrow(first)
    plain, mixed, faint = (
        lift(verifier.make_voiceprint([own, *others], check_takes=False))
        for own in (first, (samples, rate), (np.pad(samples / 30, 4000), rate))
    )
    assert plain < 0.3 and mixed > plain + 0.5 and faint == pytest.approx(mixed, abs=0.05)
