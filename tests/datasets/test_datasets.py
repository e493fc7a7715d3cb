import numpy as np

from sklearn_tdsv import datasets


def test_synthetic_voices_are_seeded():
    first, again, other = (
        datasets.make_passphrases(1, 1, 1, random_state=seed).audio[0] for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first.source[0], again.source[0])
    assert first.sync_points == again.sync_points != other.sync_points


def test_a_missing_session_stays_empty(voices, tmp_path):
    sessions = [None if own == "0" else own for own in voices.sessions]
    datasets.make_protocol(tmp_path / "p", voices.audio, voices.speakers, voices.phrases, sessions)
    written = datasets.load_protocol(tmp_path / "p").background.sessions
    assert set(written) == {own or "" for own in sessions}


def test_a_protocol_tests_on_other_sessions_and_impostors_of_the_same_sex(voices, tmp_path):
    sessions = voices.sessions.astype(int) // 2
    sexes = ["F" if int(own[-2:]) % 2 else "m" for own in voices.speakers]
    datasets.make_protocol(
        tmp_path,
        voices.audio,
        voices.speakers,
        voices.phrases,
        sessions,
        sexes=sexes,
        background_share=0.2,
    )
    protocol = datasets.load_protocol(tmp_path)
    claimed, real = (np.array([int(own[-2:]) for own in side]) for side in protocol.speakers.T)
    assert (claimed % 2 == real % 2).all() and (claimed != real).any()
    assert set(np.array(protocol.columns["session"])[claimed == real]) == {"1"}
    assert protocol.columns["sex"] == ["F" if own % 2 else "m" for own in real]
    assert set(protocol.background.sexes) <= {"F", "m"}
