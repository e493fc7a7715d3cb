import csv
import json
import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
import soundfile

from sklearn_tdsv import PassphraseVerifier, datasets


@pytest.fixture(scope="module")
def tree(voices, tmp_path_factory):
    root = tmp_path_factory.mktemp("speakers")
    for recording, speaker, phrase, session in zip(
        voices.audio, voices.speakers, voices.phrases, voices.sessions, strict=True
    ):
        (root / speaker / phrase).mkdir(parents=True, exist_ok=True)
        soundfile.write(root / speaker / phrase / f"{session}.wav", *recording.source)
    (root / "synthetic00/phrase0/._0.wav").write_text("left by a Mac")
    return root


@pytest.fixture
def folder(protocol_folder, tmp_path):
    return shutil.copytree(protocol_folder, tmp_path / "protocol")


def rows_of(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_model_files_life(tdsv, tree, tmp_path):
    model, alice, other = (
        tmp_path / "voices.tdsv",
        tree / "synthetic00/phrase0",
        tree / "synthetic01/phrase0/3.wav",
    )
    takes = [alice / f"{n}.wav" for n in range(3)]
    assert tdsv("enroll", model, "alice", *takes)[:2] == (0, "Enrolled alice\n")
    status, output, _ = tdsv(
        "verify",
        model,
        "alice",
        alice / "3.wav",
        "--json",
        "--free-speech",
        tree / "synthetic00/0.wav",
    )
    assert (status, json.loads(output)["accepted"]) == (0, True)
    assert tdsv("verify", model, "alice", other)[0] == 1
    assert tdsv("identify", model, alice / "3.wav")[:2] == (0, "alice\n")
    assert tdsv("identify", model, other, "--json")[:2] == (1, '{"name": null}\n')
    before = model.read_bytes()
    failures = {
        "Nobody is enrolled as 'bob'": ("verify", model, "bob", other),
        "gone.wav cannot be read": ("verify", model, "alice", "gone.wav"),
        "gone.tdsv: No such file": ("verify", tmp_path / "gone.tdsv", "alice", other),
        "is not a tdsv model file": ("enroll", other, "alice", other),
        "--help takes no other": ("verify", model, "--help", other),
        "Missing argument": ("verify", model),
        "already enrolled": ("enroll", model, "alice", other),
        "give NAME before": ("enroll", model, *takes),
        "named like a model file": ("evaluate", tree, "--scores", model),
        "--force": ("train", model, tree),
        "has no use with --system default": ("evaluate", tree, "--features", "larcher"),
    }
    for message, arguments in failures.items():
        status, output, errors = tdsv(*arguments)
        assert (status, output, errors.count("\n")) == (2, "", 1) and message in errors
    assert model.read_bytes() == before
    assert tdsv("list", model)[1] == "alice\n"
    assert tdsv("remove", model, "alice")[0] == 0
    assert json.loads(tdsv("list", model, "--json")[1]) == {"names": []}
    assert json.loads(tdsv("train", model, tree, "--force", "--json")[1])["n_recordings"] == 120


def test_a_papers_system_is_trained_with_settings_and_followed(tdsv, tree, tmp_path):
    model, alice = tmp_path / "voices.tdsv", tree / "synthetic00/phrase0"
    train = ("train", model, tree, "--system", "ebd", "--set", "n_components=16", "--set")
    for setting, message in {
        "states=3": "no parameter",
        "n_states=0": "n_states",
        "x": "NAME=",
    }.items():
        status, _, errors = tdsv(*train, setting)
        assert status == 2 and message in errors
    assert tdsv(*train, "n_states=15")[0] == 0
    assert tdsv("enroll", model, "alice", alice / "0.wav", alice / "1.wav")[0] == 0
    assert tdsv("add-takes", model, "alice", alice / "2.wav")[:2] == (0, "alice now has 3 takes\n")
    assert PassphraseVerifier.load(model).scorer_.n_states == 15


def test_mporas_scores_second_utterances_and_the_evidence_is_written(tdsv, folder, tmp_path):
    options = ("--system", "mporas", "--set", "n_components=16", "--set", "n_clusters=2", "--json")
    found = json.loads(tdsv("evaluate", folder, *options)[1])
    assert found["settings"]["n_clusters"] == 2 and found["metrics"]["all"]["eer"] < 0.15
    assert tdsv("evaluate", folder, "--pretrained", "--scores", tmp_path / "s.csv")[0] == 0
    for row in rows_of(tmp_path / "s.csv"):
        assert row["score"] == min(row["voice_evidence"], row["phrase_evidence"], key=float)


def test_a_folder_of_speakers_becomes_a_protocol(tdsv, tree, tmp_path):
    assert tdsv("protocol", tree, tmp_path / "out", "--takes", 2)[:2] == (
        0,
        f"Wrote {tmp_path / 'out'}: 12 models, 288 trials\n",
    )
    protocol = datasets.load_protocol(tmp_path / "out")
    assert len(set(protocol.background.speakers)) == len(set(protocol.test_speakers)) == 6
    assert [own.free_speech for own in next(iter(protocol.models.values()))] == [
        False,
        False,
        True,
    ]
    assert tdsv("evaluate", tmp_path / "out", "--pretrained")[0] == 0


@pytest.mark.parametrize("system", ["default", "gmm-ubm", "ebd", "ebd-constrained"])
def test_evaluate_writes_scores_that_do_not_depend_on_the_key(tdsv, folder, tmp_path, system):
    scores, kaldi = tmp_path / "scores.csv", tmp_path / "scores.txt"
    status, output, _ = tdsv(
        "evaluate",
        folder,
        "--system",
        system,
        "--scores",
        scores,
        "--kaldi-scores",
        kaldi,
        "--json",
    )
    table, written, trials = (
        json.loads(output)["metrics"],
        rows_of(scores),
        rows_of(folder / "trials.csv"),
    )
    assert status == 0 and table["impostor_unknown"]["eer"] < 0.1
    assert [{name: row[name] for name in trials[0]} for row in written] == trials
    assert ("accepted" in written[0]) == (system == "default")
    for arguments in ([scores], [kaldi, "--key", folder / "trials.csv"]):
        assert (
            json.loads(tdsv("metrics", *arguments, "--json")[1])["metrics"]["all"]["eer"]
            == table["all"]["eer"]
        )

    lines = [f"{row['model']},{row['path']},{row['sync_points']}" for row in trials[::-7]]
    (folder / "trials.csv").write_text("\n".join(["model,path,sync_points", *lines]))
    assert "no error rates" in tdsv("evaluate", folder, "--system", system, "--scores", scores)[1]
    assert [row["score"] for row in rows_of(scores)] == [row["score"] for row in written[::-7]]


def test_evaluate_decides_as_the_verifier_does(tdsv, folder, tmp_path):
    tdsv("evaluate", folder, "--scores", tmp_path / "scores.csv")
    protocol = datasets.load_protocol(folder)
    background = protocol.background
    verifier = PassphraseVerifier().fit(
        background.audio, background.speakers, background.phrases, background.sessions
    )
    for name, speech in protocol.models.items():
        verifier.enroll(name, speech)
    for row, test in list(zip(rows_of(tmp_path / "scores.csv"), protocol.tests, strict=True))[:40]:
        decision = verifier.verify(row["model"], test)
        assert (decision.score, decision.accepted) == (float(row["score"]), row["accepted"] == "1")


@pytest.mark.parametrize("system", ["default", "ebd"])
def test_bad_files_are_all_named_or_skipped(tdsv, folder, tmp_path, system):
    enrolled = rows_of(folder / "enroll.csv")[0]
    bad = [
        rows_of(folder / "background.csv")[0]["path"],
        enrolled["path"],
        rows_of(folder / "trials.csv")[-1]["path"],
    ]
    for path in bad:
        (folder / path).write_bytes(b"")
    for options, expected in (([], 2), (["--skip-bad"], 0)):
        status, _, errors = tdsv(
            "evaluate", folder, "--system", system, "--scores", tmp_path / "scores.csv", *options
        )
        assert status == expected and all(f"{path} is empty" in errors for path in bad)
    for row in rows_of(tmp_path / "scores.csv"):
        assert (float(row["score"]) == -1000) == (
            row["model"] == enrolled["model"] or row["path"] == bad[2]
        )


def test_sync_points_from_a_ctm_file_or_from_the_audio(tdsv, folder, tmp_path):
    def scores(*options, system="ebd-constrained"):
        assert (
            tdsv(
                "evaluate",
                folder,
                "--system",
                system,
                "--components",
                16,
                "--scores",
                tmp_path / "s.csv",
                *options,
            )[0]
            == 0
        )
        return np.array([float(row["score"]) for row in rows_of(tmp_path / "s.csv")])

    given, lines = scores(), {}
    for name in ("enroll.csv", "trials.csv"):
        for row in rows_of(folder / name):
            for start in [0, *row["sync_points"].split()]:
                end = min(
                    [
                        float(point)
                        for point in row["sync_points"].split()
                        if float(point) > float(start)
                    ],
                    default=9,
                )
                lines[f"{row['path'][:-4]} 1 {start} {end - float(start)} word\n"] = None
        (folder / name).write_text((folder / name).read_text().replace("sync_points", "unused"))
    (tmp_path / "words.ctm").write_text("".join(lines))
    np.testing.assert_allclose(scores("--sync-points", tmp_path / "words.ctm"), given, atol=0.02)
    found, free = scores("--sync-points", 2), scores(system="ebd")
    assert np.abs(found - given).mean() < np.abs(free - given).mean() / 2


@pytest.mark.parametrize(
    ("options", "n_plots"), [(["--pretrained"], 3), (["--system", "ebd-constrained"], 5)]
)
def test_the_report_is_self_contained_and_ids_stay_text(tdsv, folder, tmp_path, options, n_plots):
    for name in ("enroll.csv", "trials.csv"):
        (folder / name).write_text((folder / name).read_text().replace("/phrase", "<script>$x_$&"))
    assert tdsv("evaluate", folder, "--report", tmp_path / "report.html", *options)[0] == 0
    tags, text, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), text.append
    parser.feed((tmp_path / "report.html").read_text("utf-8"))
    sources = [
        value for _, attributes in tags for name, value in attributes if name in ("src", "href")
    ]
    assert len(sources) == n_plots and all(
        source.startswith("data:image/png") for source in sources
    )
    assert "script" not in dict(tags) and "<script>$x_$&" in "".join(text)
    assert {"EER", "Lowest-scoring targets", "sample_rate"} <= set(text)


def test_help_imports_neither_scikit_learn_nor_numba():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "sklearn_tdsv", "--help"],
        capture_output=True,
        text=True,
    )
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert (
        "verify" in result.stdout
        and "click" in imported
        and not {"sklearn", "numba", "numpy"} & imported
    )


def test_a_constrained_system_finds_the_sync_points_that_are_missing(tdsv, tree, tmp_path):
    assert tdsv("protocol", tree, tmp_path / "p")[0] == 0

    def run(*system):
        options = ["--set", "n_components=8", "--scores", tmp_path / "s.csv", "--system", *system]
        errors = tdsv("evaluate", tmp_path / "p", *options)[2]
        return [row["score"] for row in rows_of(tmp_path / "s.csv")], errors

    found, errors = run("ebd-constrained")
    assert "No recording has sync points" in errors
    assert found == run("ebd-constrained", "--sync-points", "2")[0] != run("ebd")[0]


def test_after_warm_up_a_new_process_compiles_nothing(saved, takes_of, tmp_path):
    soundfile.write(attempt := tmp_path / "attempt.flac", *takes_of(0)[3].source)
    command, environment = (
        [sys.executable, "-m", "sklearn_tdsv"],
        os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")},
    )
    subprocess.run([*command, "warm-up"], env=environment, check=True)
    compiled = set(tmp_path.rglob("*.nbc"))
    subprocess.run([*command, "verify", saved, "alice", attempt], env=environment, check=True)
    assert compiled and set(tmp_path.rglob("*.nbc")) == compiled
