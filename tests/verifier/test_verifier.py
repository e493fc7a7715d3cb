import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm, rankdata
from sklearn.exceptions import NotFittedError
from sklearn.metrics import homogeneity_score

from sklearn_tdsv import AudioError, EnrollmentError, PassphraseVerifier, datasets, read_audio
from sklearn_tdsv._base.validation import Labels
from sklearn_tdsv._verifier.calibration import Tail, fit_quantiles, with_margin
from sklearn_tdsv._verifier.known_phrases import find_phrases, learn_phrases, novelty_odds
from sklearn_tdsv.datasets import make_passphrases
from sklearn_tdsv.datasets._channels import mix

RATE = 8000
TIME = np.arange(2 * RATE) / RATE
SWELL = np.sin(1.5 * np.pi * TIME) ** 2
NOISE = np.random.default_rng(0).normal(0, 0.1, len(TIME))
STEADY = {
    "silence": 0 * TIME,
    "noise": NOISE,
    "hum": sum(np.sin(2 * np.pi * 50 * k * TIME) / k for k in range(1, 20)),
    "tone": np.sin(2 * np.pi * 440 * TIME),
}
NOT_SPEECH = STEADY | {
    "click": 1.0 * (TIME == 1),
    "gusts": NOISE * SWELL,
    "beeps": STEADY["tone"] * SWELL,
    "buzz": STEADY["hum"] * SWELL,
}


def test_only_the_right_voice_with_the_right_phrase_passes(verifier, takes_of):
    decision = verifier.verify("alice", takes_of(0)[3])
    assert (
        decision
        and decision.accepted
        and decision.score >= decision.threshold == verifier.threshold_
    )
    for attempt in (takes_of(1)[3], takes_of(0, 1)[3], takes_of(1, 1)[3]):
        assert not verifier.verify("alice", attempt)
    assert [verifier.identify(takes_of(who)[3]) for who in (0, 1, 2)] == ["alice", "bob", None]
    assert PassphraseVerifier.pretrained().identify(takes_of(0)[3]) is None


@pytest.mark.parametrize("sound", NOT_SPEECH)
def test_what_is_not_speech_is_rejected(verifier, takes_of, sound):
    audio = (NOT_SPEECH[sound], RATE)
    decision = verifier.verify("alice", audio)
    assert not decision and np.isfinite(decision.score)
    assert verifier.identify(audio) is None
    assert not verifier.verify("alice", audio, takes_of(0, None)[1])
    if sound in STEADY:
        assert decision.reason == "no speech"
        assert not verifier.verify("alice", takes_of(0)[3], free_speech=audio)


@pytest.mark.parametrize("take", [0, 3], ids=["an enrolled take", "a new take"])
def test_half_the_phrase_and_its_reverse_are_rejected(verifier, takes_of, take):
    samples = takes_of(0)[take].source[0]
    middle = len(samples) // 2
    for part in (samples[:middle], samples[middle:], samples[::-1]):
        assert not verifier.verify("alice", (part, RATE))


@given(
    seed=st.integers(0, 99),
    n_samples=st.integers(800, 6000),
    gain=st.sampled_from([1e-30, 1e-8, 1, 1e9]),
    sparsity=st.sampled_from([0, 0.5, 0.999]),
)
def test_no_waveform_gives_nan_or_gets_in(_enrolled, seed, n_samples, gain, sparsity):
    rng = np.random.default_rng(seed)
    samples = (
        gain
        * rng.normal(size=n_samples)
        * (rng.random(n_samples) > sparsity)
        * rng.random(n_samples // 400 + 1).repeat(400)[:n_samples] ** 4
    )
    decision = _enrolled.verify("alice", (samples, RATE))
    assert np.isfinite(decision.score) and not decision


def test_a_second_utterance_is_fused_but_cannot_replace_the_phrase(verifier, takes_of):
    own, other = takes_of(0, None)[1], takes_of(1, None)[1]
    assert verifier.verify("alice", takes_of(0)[3], own)
    assert (
        verifier.verify("alice", takes_of(0)[3], own).score
        > verifier.verify("alice", takes_of(0)[3], other).score
    )
    assert not verifier.verify("alice", takes_of(0, 1)[3], own)


def test_enrollment_refusals_change_nothing(verifier, takes_of):
    takes = takes_of(2)
    samples = takes[0].source[0]
    loudest = np.abs(samples).argmax()
    brief = np.pad(samples[loudest - 500 : loudest + 500] * np.hanning(1000), 4000)
    hiss = np.random.default_rng(0).normal(0, samples.std(), len(samples))
    refused = [
        ("no speech", "Take 2 holds no speech", [takes[0], (STEADY["noise"], RATE)]),
        ("no speech", "Take 1 holds no speech", [(NOT_SPEECH["gusts"], RATE)]),
        ("too short", "Take 1 is too short", [(brief, RATE)]),
        ("other phrase", "Take 3 does not sound like the same", [*takes[:2], takes_of(2, 1)[0]]),
        ("copy", "Take 2 is the same recording", [takes[0], (np.pad(samples, (37, 0)) / 2, RATE)]),
        ("too long", "Take 1 .*limit for a take", [(np.tile(samples, 70), RATE)]),
        (
            "clipped",
            "Take 2 is clipped",
            [takes[1], (samples.clip(*np.array([-0.1, 0.1]) * samples.max()), RATE)],
        ),
        ("too noisy", "Take 2 is too noisy", [takes[1], (samples + hiss, RATE)]),
    ]
    for code, message, bad in refused:
        with pytest.raises(EnrollmentError, match=message) as error:
            verifier.enroll("carol", bad)
        assert (error.value.code, error.value.position) == (code, len(bad) - 1)
        report = verifier.check_take(bad[-1])
        assert bool(report) if code in ("copy", "other phrase") else code in report.problems
    assert verifier.check_take((samples[:80], RATE)).problems == ("too short",)
    with pytest.raises(EnrollmentError, match="Free speech 1 holds no speech"):
        verifier.enroll("carol", takes[:3], [(NOT_SPEECH["gusts"], RATE)])
    with pytest.raises(EnrollmentError, match="'bob' is already enrolled"):
        verifier.enroll("bob", takes[:3])
    assert verifier.names_ == ["alice", "bob"]
    assert verifier.verify("bob", takes_of(1)[3])
    assert verifier.enroll("bob", takes[:3], replace=True).verify("bob", takes[3])
    assert not verifier.verify("bob", takes_of(1)[3])


def test_names(verifier, takes_of):
    for act in (lambda: verifier.verify("carol", takes_of(0)[3]), lambda: verifier.remove("carol")):
        with pytest.raises(ValueError, match="Nobody is enrolled as 'carol'"):
            act()
    for name in ("", " ", "a\nb", 7):
        with pytest.raises(ValueError, match="A name must be text"):
            verifier.enroll(name, takes_of(2)[:3])
    assert verifier.enroll("Zoe\u0308", takes_of(2)[:3]).verify("Zo\u00eb", takes_of(2)[3])
    assert verifier.remove("alice").remove("bob").remove("Zo\u00eb").names_ == []
    with pytest.raises(NotFittedError):
        PassphraseVerifier().enroll("alice", takes_of(0))


def test_batches_threads_and_copies_give_the_same_scores(verifier, voices, takes_of):
    audio, names = voices.audio[:30], ["alice", "bob"] * 15
    scores = verifier.score_trials(audio, names).tolist()
    assert pickle.loads(pickle.dumps(verifier)).score_trials(audio, names).tolist() == scores
    with ThreadPoolExecutor(6) as pool:
        joining = [
            pool.submit(verifier.enroll, f"new{who}", takes_of(who)[:2]) for who in range(2, 8)
        ]
        assert [decision.score for decision in pool.map(verifier.verify, names, audio)] == scores
    assert all(future.result() for future in joining) and len(verifier.names_) == 8
    with pytest.raises(AudioError) as error:
        verifier.score_trials([audio[0], audio[0], "gone.wav"], names[:3])
    assert list(error.value.problems) == [2]


def test_calibration_on_the_users_own_trials(verifier):
    data = make_passphrases(n_speakers=40, n_phrases=1, n_sessions=3, random_state=0)
    verifier.enroll("own", data.audio[:2]).set_params(false_accept_rate=0.1)
    audio, is_target = data.audio[2:], data.speakers[2:] == data.speakers[0]
    claims = ["own"] * len(audio)
    verifier.calibrate(audio, claims, is_target)
    accepted = verifier.score_trials(audio, claims) >= verifier.threshold_
    assert accepted[is_target].all() and 0.04 < accepted[~is_target].mean() <= 0.11
    assert verifier.false_reject_rate_ == 0
    assert copy.copy(verifier).set_params(false_accept_rate=0.001).false_reject_rate_ is None
    with pytest.raises(ValueError, match="swapped"):
        verifier.calibrate(audio, claims, rankdata(verifier.score_trials(audio, claims)) < 9)
    assert copy.copy(verifier).set_params(false_accept_rate=0.001).threshold_ > verifier.threshold_
    with pytest.raises(ValueError, match="needs 50 distinct impostor_known trials, not 9"):
        verifier.calibrate(audio[:10], claims[:10], is_target[:10])


def test_fitting_without_labels_is_stricter_and_never_drops_speakers(voices, takes_of):
    def bar(verifier):
        tail = verifier.system_.calibration["voice"].plain
        return (tail.quantiles + verifier.system_.calibration["voice"].shifts.get("novelty", 0))[1]

    data = make_passphrases(n_speakers=15, n_phrases=3, n_sessions=2, random_state=3)
    labelled = PassphraseVerifier().fit(data.audio, data.speakers, data.phrases, data.sessions)
    assert 0 <= labelled.false_reject_rate_ < 0.5
    for speakers in (data.speakers, None):
        unlabelled = PassphraseVerifier().fit(data.audio, speakers)
        assert bar(unlabelled) > bar(PassphraseVerifier.pretrained())  # For a new phrase.
        assert unlabelled.false_reject_rate_ is None
    assert labelled.enroll("alice", takes_of(0)[:3]).verify("alice", takes_of(0)[3])
    with pytest.raises(ValueError, match="would lose everybody"):
        labelled.fit(data.audio, data.speakers)


def test_a_background_of_one_phrase_still_scores_second_utterances(takes_of):
    data = make_passphrases(n_speakers=36, n_phrases=1, n_sessions=2)  # The clients' phrase.
    verifier = PassphraseVerifier().fit(data.audio[24:], data.speakers[24:], data.phrases[24:])
    verifier.enroll("alice", takes_of(0)[:3], takes_of(0, None)[:1])
    own, other = (
        verifier.verify("alice", takes_of(who)[3], takes_of(who, None)[1]) for who in (0, 1)
    )
    assert own and not other


def test_tails(rng):
    scores = rng.normal(0.3, 0.1, 200_000)
    tail = Tail(fit_quantiles("voice", scores), {"takes": np.full(3, 0.1)}, {"takes": 1})
    probes = np.array([0.1, 0.4, 0.55, 0.7])
    for takes, shift in ((0, 0), (1, 0), (3, 2)):
        expected = (probes - 0.3) / 0.1 - shift
        np.testing.assert_allclose(tail.deviates(probes, {"takes": takes}), expected, atol=0.1)
    assert np.mean(scores > fit_quantiles("phrase", scores)[1]) == pytest.approx(0.03, abs=1e-3)
    few, many = (with_margin(tail, n_speakers).quantiles[1] for n_speakers in (4, 400))
    assert few > many + 0.05 > tail.quantiles[1] + 0.05


def test_a_score_is_the_weakest_evidence_at_any_rate(verifier, takes_of):
    samples = takes_of(0)[3].source[0]
    for attempt in (takes_of(0)[3], takes_of(1)[3], (samples[: len(samples) * 2 // 3], RATE)):
        found = set()
        for rate in (0.1, 0.01, 0.001):
            decision = verifier.set_params(false_accept_rate=rate).verify("alice", attempt)
            assert decision.threshold == pytest.approx(norm.isf(rate))
            assert decision.score == min(decision.evidence["voice"], decision.evidence["phrase"])
            found.add(decision.score)
        assert len(found) == 1


def test_a_rejected_noisy_attempt_says_so(verifier, takes_of):
    samples = takes_of(1)[3].source[0]
    noisy = samples + np.random.default_rng(0).normal(0, samples.std() / 2, len(samples))
    reasons = [verifier.verify("alice", (own, RATE)).reason for own in (samples, noisy)]
    assert reasons == ["no match", "too noisy"]


def test_a_second_calibration_forgets_the_first(verifier, voices, takes_of):
    audio = [
        own for own, who in zip(voices.audio, voices.speakers, strict=True) if who > "synthetic01"
    ]
    trials = audio, ["alice"] * len(audio), ["impostor_known"] * len(audio)
    once = copy.deepcopy(verifier).calibrate(*trials).verify("alice", takes_of(0)[3])
    # Copies of the right phrase, labelled as wrong ones, raise that bar beyond reach.
    right = [(np.pad(takes_of(0)[3].source[0], n), RATE) for n in range(60)]
    verifier.calibrate(audio + right, trials[1] + ["alice"] * 60, trials[2] + ["wrong_phrase"] * 60)
    assert verifier.verify("alice", takes_of(0)[3]).evidence["phrase"] < once.evidence["phrase"] - 1
    assert verifier.calibrate(*trials).verify("alice", takes_of(0)[3]) == once


def test_one_take_and_one_free_recording_need_no_lists(verifier, takes_of):
    take, free = takes_of(2)[0], takes_of(2, None)[0]
    verifier.enroll("carol", take, free_speech=free)
    assert verifier.get_voiceprint("carol") == verifier.make_voiceprint([take], [free])


def test_a_prompts_beep_is_not_part_of_the_phrase(takes_of):
    beep = 0.3 * STEADY["tone"][: RATE // 2] + NOISE[: RATE // 2] / 100
    plain, beeped = (
        [(np.r_[lead, own.source[0]], RATE) for own in (*takes_of(0), takes_of(1)[0])]
        for lead in ([], beep)
    )
    scores = [
        PassphraseVerifier.pretrained().enroll("a", own[:3]).score_trials(own[3:], ["a", "a"])
        for own in (plain, beeped)
    ]
    np.testing.assert_allclose(*scores, atol=0.4)  # Deviates, each 0.07 of a similarity.
    with pytest.raises(EnrollmentError):
        PassphraseVerifier.pretrained().enroll("a", [(np.pad(beep, RATE), RATE)])


def test_saying_the_phrase_twice_gains_nothing(verifier, takes_of):
    for first, second in (takes_of(0)[2:], takes_of(2)[:2], takes_of(0, 1)[:1] * 2):
        assert (
            verifier.verify("alice", first, second).score <= verifier.verify("alice", first).score
        )


def test_slips_are_refused(verifier, takes_of, tmp_path):
    with pytest.raises(ValueError, match="distinct impostor_known trials, not 1"):
        verifier.calibrate(
            [copy.deepcopy(takes_of(1)[0]) for _ in range(60)], ["alice"] * 60, [False] * 60
        )
    with pytest.raises(AudioError, match=r"first\.wav.*second\.wav"):
        verifier.verify("alice", "first.wav", "second.wav")
    with pytest.raises(AudioError, match="rate first"):
        verifier.verify("alice", (RATE, NOISE))
    with (tmp_path / "a.wav").open("w+") as text, pytest.raises(AudioError, match=r"a\.wav.*'rb'"):
        verifier.verify("alice", text)
    assert "carol" in verifier.enroll("carol", iter(takes_of(2)), iter(takes_of(2, None))).names_


def test_unlabelled_phrases_are_grouped_and_a_new_one_is_told(verifier):
    data = make_passphrases(n_speakers=24, n_phrases=4, n_sessions=1, random_state=1)
    utterances, (speakers, phrases, _) = (
        verifier.front_end_.transform(data.audio),
        Labels.of(96, data.speakers, data.phrases),
    )
    groups = find_phrases(utterances, speakers)
    assert (
        np.mean(groups >= 0) > 0.8
        and homogeneity_score(phrases[groups >= 0], groups[groups >= 0]) > 0.95
    )
    known = learn_phrases(
        utterances,
        speakers,
        np.where((phrases < 3) & (speakers < 18), phrases, -1),
        np.random.default_rng(0),
        False,
    )
    is_new = np.array([novelty_odds([own], known) > 0 for own in utterances])
    assert np.mean((is_new == (phrases == 3))[speakers >= 18]) > 0.9


def test_the_share_of_impostors_holds_where_the_phrase_may_be_new(rng):
    tail, is_new = (
        Tail(norm.isf([0.1, 0.01, 0.001]), {"novelty": np.full(3, 2.0)}),
        rng.random(400_000) < 0.3,
    )
    deviates = tail.deviates(rng.normal(2.0 * is_new), {"novelty": np.full(1, 0.3)})
    for rate in (0.1, 0.01):
        assert np.mean(deviates > norm.isf(rate)) == pytest.approx(rate, rel=0.06)


def test_a_knock_in_a_take_is_reported(corpora, rng):
    verifier, seconds = PassphraseVerifier.pretrained(), np.arange(RATE // 3) / RATE
    word = read_audio(corpora / "fsdd/recordings/7_jackson_0.wav")[0]
    knock = (np.sin(1500 * seconds) + rng.normal(0, 0.3, len(seconds))) * np.exp(-seconds / 0.06)
    knocked = np.r_[word.max() * knock, np.zeros(RATE), word]
    assert verifier.check_take((word, RATE)) and not verifier.check_take((knocked, RATE))


def test_a_sound_that_lay_under_the_takes_does_not_pass_alone(corpora, rng):
    verifier, scores = PassphraseVerifier.pretrained(), []
    sounds = [
        *sorted(corpora.glob("sounds/noises/clock*")),
        *sorted(corpora.glob("an4/audio/*"))[:30],
    ]
    models = list(datasets.load_protocol(corpora / "fsdd/three").models.values())
    for sound in (read_audio(own, 8000)[0] for own in sounds):
        for takes in (models[at] for at in rng.integers(len(models), size=8)):
            under = sound[rng.integers(len(sound) // 2) :]
            mixed = [
                (mix(np.pad(read_audio(own)[0], 2400), under, 8000, 12), 8000) for own in takes
            ]
            with suppress(EnrollmentError):
                person = verifier.make_voiceprint(mixed)
                scores.append(verifier.verify(person, (np.resize(under, 12_000), 8000)).score)
    assert len(scores) > 100 and max(scores) < verifier.threshold_
