from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import soundfile

from sklearn_tdsv import EnrollmentError, PassphraseVerifier, Voiceprint
from sklearn_tdsv.datasets import make_passphrases

RATE, WORDS = 8000, ["eins", "zwei", "drei", "fünf"]


@pytest.fixture(scope="module")
def takes():
    """Four takes of each of four synthetic words, by two speakers."""
    audio = iter(make_passphrases(2, 4, 4, random_state=5).audio)
    return [{word: [next(audio) for _ in range(4)] for word in WORDS} for _ in range(2)]


@pytest.fixture(scope="module")
def words(takes):
    return {word: own[:3] for word, own in takes[0].items()}


@pytest.fixture(scope="module")
def say(takes):
    return lambda said, who=0: (
        np.concatenate([takes[who][own][3].source[0] for own in said]),
        RATE,
    )


def test_only_the_prompted_words_in_the_right_voice_pass(verifier, words, say):
    prompt = ["drei", "eins", "fünf"]
    verifier.enroll_words("carol", words)
    assert verifier.verify("carol", say(prompt), prompt=prompt)
    assert verifier.verify("carol", say(prompt), prompt="drei eins fu\u0308nf")
    assert not verifier.verify("carol", say(prompt, who=1), prompt=prompt)
    for said in (["drei", "zwei", "fünf"], prompt[:2], [*prompt, "zwei"], prompt[::-1], WORDS * 3):
        assert not verifier.verify("carol", say(said), prompt=prompt), said
    assert verifier.verify("carol", (np.zeros(RATE), RATE), prompt=prompt).reason == "no speech"


def test_words_and_a_pass_phrase_live_side_by_side(verifier, words, say, takes_of, saved):
    before = verifier.verify("alice", takes_of(0)[3])
    verifier.enroll_words("alice", words).enroll_words("carol", words).save(saved)
    loaded = PassphraseVerifier.load(saved)
    assert loaded.verify("alice", takes_of(0)[3]) == before
    assert loaded.identify(takes_of(0)[3]) == "alice" and len(loaded.scorer_.classes_) == 2
    with pytest.raises(ValueError, match="give a prompt"):
        loaded.verify("carol", takes_of(0)[3])
    with pytest.raises(EnrollmentError, match="words of 'alice' are already"):
        loaded.enroll_words("alice", words)
    loaded.add_takes("alice", takes_of(0)[3:]).enroll("carol", takes_of(2)[:3])
    for name in ("alice", "carol"):
        assert loaded.verify(name, say(WORDS[:3]), prompt=WORDS[:3])
    assert not loaded.enroll("carol", takes_of(3)[:3], replace=True).get_voiceprint("carol").words


def test_words_in_a_voiceprint_and_in_another_background(verifier, words, say, voiceprint, voices):
    made = Voiceprint.from_bytes(verifier.make_voiceprint(words=words, keep_audio=True).to_bytes())
    both = verifier.enroll_words(voiceprint, words)
    assert (made.n_takes, made.words, both.n_takes, both.words) == (
        0,
        tuple(WORDS),
        3,
        tuple(WORDS),
    )
    assert verifier.verify(both, say(WORDS), prompt=WORDS) == verifier.verify(
        made, say(WORDS), prompt=WORDS
    )
    other = PassphraseVerifier().fit(voices.audio, voices.speakers, voices.phrases)
    assert other.upgrade(made).words == made.words


def test_prompts_are_even_and_no_word_follows_itself(verifier, words):
    verifier.enroll_words("carol", words)
    prompts = [verifier.make_prompt("carol", length=8) for _ in range(500)]
    assert all(a != b for own in prompts for a, b in pairwise(own))
    counts = Counter(word for own in prompts for word in own)
    assert set(counts) == set(WORDS) and max(counts.values()) < 1.25 * min(counts.values())


def test_slips_with_prompts_are_named(verifier, words, say):
    verifier.enroll_words("carol", words)
    for prompt, message in (
        ([], "from 2 to 20"),
        (["eins", "elf"], "'elf', which is none"),
        (7, "list"),
    ):
        with pytest.raises(ValueError, match=message):
            verifier.verify("carol", say(WORDS[:2]), prompt=prompt)
    with pytest.raises(ValueError, match="no words for prompts"):
        verifier.make_prompt("alice")
    verifier.enroll_words("erin", {word: words[word] for word in WORDS[:2]})
    with pytest.raises(ValueError, match="2 words give only 2 prompts"):
        verifier.make_prompt("erin", length=20)
    for bad, code in (((np.zeros(RATE), RATE), "no speech"), (words["eins"][0], "copy")):
        with pytest.raises(EnrollmentError, match="Word 'zwei': Take 2") as error:
            verifier.enroll_words("dave", words | {"zwei": [words["zwei"][0], bad]})
        assert (error.value.code, error.value.word, error.value.position) == (code, "zwei", 1)
    assert "dave" not in verifier.names_


def test_the_commands(words, say, tdsv, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for word, own in words.items():
        (tmp_path / "words" / word).mkdir(parents=True)
        for n, take in enumerate(own):
            soundfile.write(f"words/{word}/{n}.wav", *take.source)
    assert tdsv("enroll-words", "voices.tdsv", "carol", "words")[0] == 0
    assert set(tdsv("prompt", "voices.tdsv", "carol", "--length", 3)[1].split()) < set(WORDS)
    soundfile.write("said.wav", *say(WORDS))
    for prompt, status in ((WORDS, 0), (WORDS[::-1], 1), ([], 2)):
        assert (
            tdsv("verify", "voices.tdsv", "carol", "said.wav", "--prompt", " ".join(prompt))[0]
            == status
        )


def test_real_digits(say_digits, rng):
    verifier, digits, found = PassphraseVerifier.pretrained(), list("0123456789"), []
    speakers = ["george", "jackson", "lucas", "nicolas", "theo", "yweweler"]
    for n, who in enumerate(speakers):
        own = {one: [(say_digits(who, one, take), RATE) for take in range(3)] for one in digits}
        verifier.enroll_words(who, own, check_takes=False)
        for take in [*range(3, 10)] * 3:
            *prompt, other = rng.permutation(digits)[:6]
            wrong = np.where(np.arange(5) == take % 5, other, prompt)
            attempts = [(who, prompt), (who, wrong), (speakers[n - 1], prompt), (who, digits * 2)]
            found.append(
                [
                    bool(verifier.verify(who, (say_digits(*one, take), RATE), prompt=prompt))
                    for one in attempts
                ]
            )
    owners, wrong_digit, impostors, recited = np.mean(found, axis=0)
    assert owners >= 0.9 and wrong_digit <= 0.1 and impostors <= 0.01 and recited == 0
