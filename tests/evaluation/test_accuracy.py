"""Error rates on real speech. The bounds are the project's targets, not its latest figures."""

from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn.utils import Bunch

from sklearn_tdsv import EnrollmentError, PassphraseVerifier, datasets, make_engine, read_audio
from sklearn_tdsv.evaluation import error_table, evaluate

KINDS = ("impostor_known", "impostor_unknown", "wrong_phrase")


def errors(protocol, scores, threshold):
    table = error_table(protocol.kinds, scores, threshold)
    return {name: 100 * np.array([table[kind][name] for kind in KINDS]) for name in table[KINDS[0]]}


def run(protocol, *arguments, **options):
    result = evaluate(protocol, *arguments, **options)
    return errors(protocol, result.scores, result.threshold)


def test_larchers_table_2(corpora):
    protocols = [datasets.load_protocol(corpora / "phrases" / group) for group in "ab"]
    gmm, free, constrained = (
        np.mean([run(own, system)["eer"] for own in protocols], axis=0)
        for system in ("gmm-ubm", "ebd", "ebd-constrained")
    )
    assert (gmm < 1.1 * np.array([8.66, 5.50, 26.7])).all()
    assert free[1] < 0.55 * gmm[1] and constrained[1] < 0.45 * gmm[1]
    assert max(free[0], constrained[0]) < 1.1 * gmm[0]


@pytest.mark.parametrize(
    ("name", "most"), [("phrases/a", [4.0, 1.2, 6.0]), ("phone", [9.6, 3.0, 9.0])]
)
def test_the_default_system(corpora, name, most):
    found = run(datasets.load_protocol(corpora / name))
    assert (found["eer"] <= most).all()
    assert (found["false_accept"] <= [2, 2, 5]).all() and found["false_reject"][0] < 45


def test_without_phrase_labels_the_threshold_still_holds(corpora):
    protocol = datasets.load_protocol(corpora / "commands")
    background = Bunch(
        **(protocol.background | {"phrases": np.full(len(protocol.background.audio), "")})
    )
    found = run(replace(protocol, background=background))
    assert (found["false_accept"] <= [2, 2, 5]).all() and found["eer"][0] < 2.4


def test_the_pretrained_model_on_speakers_it_never_heard(corpora):
    for name, baseline in (("phone", [19.3, 16.2, 35.5]), ("fsdd/three", [10, 5, 10])):
        protocol = datasets.load_protocol(corpora / name)
        scores = evaluate(protocol, PassphraseVerifier.pretrained()).scores
        strict, lax = (
            errors(protocol, scores, PassphraseVerifier.pretrained(rate).threshold_)
            for rate in (0.01, 0.015)
        )
        assert (strict["eer"] < baseline).all()
        assert (strict["false_accept"] <= [2, 2, 5]).all() and strict["false_reject"][0] < 45
        assert (lax["false_accept"] <= [3, 3, 5]).all() and lax["false_reject"][0] < 40


def test_half_phrases_and_reversed_ones_stay_out(corpora):
    verifier, attempts, claims = PassphraseVerifier.pretrained(false_accept_rate=0.1), [], []
    for speaker in sorted((corpora / "phrases/audio").iterdir())[:15]:
        for phrase in range(4):
            takes = [speaker / f"p{phrase}_{session}.flac" for session in (1, 2, 3)]
            verifier.enroll(name := f"{speaker.name}-{phrase}", takes[:2], check_takes=False)
            samples, rate = read_audio(takes[2])
            attempts += [
                (part, rate) for part in (samples, samples[: len(samples) // 2], samples[::-1])
            ]
            claims += [name] * 3
    whole, half, reverse = (
        (verifier.score_trials(attempts, claims) >= verifier.threshold_).reshape(-1, 3).mean(axis=0)
    )
    strict = verifier.set_params(false_accept_rate=0.01)
    assert np.mean(strict.score_trials(attempts[1::3], claims[1::3]) >= strict.threshold_) < 0.02
    assert whole > 0.5 and half < 0.05 and reverse == 0  # At the lax rate of 0.1.


@pytest.mark.parametrize("system", ["ebd-constrained", "mporas"])
def test_the_papers_engines_keep_impostors_out(corpora, system):
    verifier = PassphraseVerifier(engine=make_engine(system, n_components=64))
    found = run(datasets.load_protocol(corpora / "commands"), verifier)
    assert found["false_accept"][0] <= 2 and found["false_reject"][0] < 70


def test_every_word_counts(corpora):
    for name in ("pins/english", "pins/arabic"):
        protocol = datasets.load_protocol(corpora / name)
        result = evaluate(protocol, PassphraseVerifier.pretrained())
        accepted = result.scores >= result.threshold
        assert accepted[protocol.kinds == "wrong_phrase"].mean() <= 0.1
        assert accepted[protocol.kinds == "target"].mean() >= 0.92
    protocol = datasets.load_protocol(corpora / "sentences")
    words = evaluate(protocol, PassphraseVerifier.pretrained()).evidence["phrase"]
    assert error_table(protocol.kinds, words)["wrong_phrase"]["eer"] <= 0.08


def test_a_take_of_another_word_is_refused(corpora):
    verifier, n_enrolled = PassphraseVerifier.pretrained(), 0
    models = list(datasets.load_protocol(corpora / "fsdd/three").models.values())
    for own, other in zip(models, models[18:] + models[:18], strict=True):  # Three digits on.
        with suppress(EnrollmentError):
            n_enrolled += bool(verifier.make_voiceprint([*own[:2], other[0]]))
    assert n_enrolled <= 6


def test_noises_do_not_enroll(corpora):
    verifier, n_enrolled = PassphraseVerifier.pretrained(), 0
    for path in (corpora / "sounds/noises").iterdir():
        with suppress(EnrollmentError):
            n_enrolled += verifier.make_voiceprint([path]).n_takes
    assert n_enrolled <= 5


def test_clear_takes_vouch_for_a_doubtful_one_but_for_no_noise(corpora):
    verifier = PassphraseVerifier.pretrained()
    takes = datasets.load_protocol(corpora / "commands").models["d962e5ac_go"]
    assert "no speech" in verifier.check_take(takes[1]).problems
    assert verifier.make_voiceprint(takes).n_takes == 3
    for path in (corpora / "sounds/noises").iterdir():
        with pytest.raises(EnrollmentError):
            verifier.make_voiceprint([takes[2], path])


@pytest.mark.parametrize("where", ["under", "before"])
def test_a_sound_in_both_recordings_lets_no_impostor_in(corpora, where):
    protocol, verifier = (
        datasets.load_protocol(corpora / "fsdd/three"),
        PassphraseVerifier.pretrained(),
    )
    talk = read_audio(min((corpora / "an4").rglob("*.flac")), 8000)[0][:16_000]

    @cache
    def with_talk(audio):
        samples = read_audio(audio)[0]
        sound = talk * samples.std() / talk.std() / 10 ** (12 / 20)
        if where == "before":
            return np.r_[sound, samples], 8000
        return sound + np.pad(samples, (2000, len(sound)))[: len(sound)], 8000

    for name, takes in protocol.models.items():
        verifier.enroll(name, list(map(with_talk, takes)), check_takes=False)
    rows = np.flatnonzero(protocol.kinds == "impostor_known")
    scores = verifier.score_trials(
        [with_talk(protocol.tests[at]) for at in rows], protocol.claims[rows]
    )
    assert np.mean(scores >= verifier.threshold_) <= 0.03
    assert verifier.identify((talk, 8000)) is None
