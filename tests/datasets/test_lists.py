import contextlib
import csv
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from sklearn_tdsv import datasets, read_audio
from sklearn_tdsv.datasets._tables import read_table, write_table

FILES = {
    "background.csv": "path,speaker\nbg/a.wav,1e5\nbg/b.wav,NA\n",
    "enroll.csv": "model,path,speaker,free_speech,sync_points\n007,in/é.wav,no,0,0.5 1.25\n"
    "007,in/b.wav,no,1,\n名前,in/c.wav,7,0,\n",
    "trials.csv": "model,path,kind\n007,in/d.wav,target\n名前,in/d.wav,impostor_known\n",
}


def protocol_in(folder, change=lambda text: text, **replaced):
    for name, text in FILES.items():
        (folder / name).write_bytes(change(replaced.get(name[:-4], text)).encode())
    return datasets.load_protocol(folder)


def by_row(change):
    return lambda text: "".join(
        ",".join(change(line.split(","), n)) + "\n" for n, line in enumerate(text.splitlines())
    )


SAVED_AS = {
    "clean": lambda text: text,
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons, decimal commas": lambda text: text.replace(",", ";").replace(
        "0.5 1.25", "0,5 1,25"
    ),
    "tabs": lambda text: text.replace(",", "\t"),
    "header case": by_row(
        lambda cells, n: cells if n else [f" {cell.title().replace('_', ' ')} " for cell in cells]
    ),
    "column order": by_row(lambda cells, n: cells[::-1]),
    "extra columns": by_row(lambda cells, n: [*cells, '"a, b"' if n else "notes", ""]),
    "empty rows": lambda text: text.replace("\n", "\n,,\n\n"),
    "title": lambda text: "My list; the path to glory\n\n" + text,
    "TRUE": lambda text: text.replace(",1,", ",TRUE,").replace(",0,", ",FALSE,"),
    "Windows paths": lambda text: text.replace("/", "\\"),
    "quoted": by_row(lambda cells, n: [f'"{cell}"' for cell in cells]),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_protocols_as_spreadsheets_save_them(tmp_path, form):
    protocol = protocol_in(tmp_path, SAVED_AS[form])
    assert protocol.background.speakers.tolist() == ["1e5", "NA"]
    assert protocol.model_speakers == {"007": "no", "名前": "7"}
    take, free = protocol.models["007"]
    assert (take.source, take.sync_points, take.free_speech, free.free_speech) == (
        str(tmp_path / "in/é.wav"),
        (0.5, 1.25),
        False,
        True,
    )
    assert protocol.claims.tolist() == ["007", "名前"] and protocol.kinds.tolist() == [
        "target",
        "impostor_known",
    ]
    assert protocol.tests[0] is protocol.tests[1]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("trials", "名前", "7", "trials.csv, line 3: model '7' is not in enroll.csv"),
        ("trials", "名前", "007", "line 3: duplicate trial, first at .*line 2"),
        ("trials", "impostor_known", "target", "no non-target trial"),
        ("trials", "impostor_known", "imp", "line 3: kind is 'imp'"),
        ("trials", "007,in/d.wav", "007,", "line 2: path is empty"),
        ("trials", "007,in/d.wav", "007,in/d,e.wav", "line 2: more cells"),
        ("trials", "007,in/d.wav", '007,"in/d.wav', "quote that is never closed"),
        ("trials", "kind", "Path", "'path' stands twice"),
        ("trials", "model", "name", "no header row with the columns model, path"),
        ("background", "NA", "no", "speaker 'no' is also a client"),
        ("enroll", ",1,", ",maybe,", "line 3: free_speech is 'maybe'"),
        ("enroll", "0.5 1.25", '"0,5"', "line 2: a sync point is '0,5'"),
        ("enroll", "no,0", "no,1", "line 2: model '007' has only free speech"),
        ("enroll", "no,1", "yes,1", "line 3: model '007' is both 'no' and 'yes'"),
    ],
)
def test_faults_name_their_row(tmp_path, name, old, new, message):
    with pytest.raises(ValueError, match=message):
        protocol_in(tmp_path, **{name: FILES[f"{name}.csv"].replace(old, new)})


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_are_refused_by_name(tmp_path, encoding):
    (tmp_path / "list.csv").write_text("path\ncafé.wav\n", encoding)
    with pytest.raises(ValueError, match=r"list\.csv.*save the file as UTF-8"):
        datasets.load_recordings(tmp_path / "list.csv")


def test_written_ids_stay_text_and_read_back(tmp_path):
    ids = ["=1+1", "+x", "-x", "@x", "'=x", "o'clock", "007"]
    write_table(tmp_path / "out.csv", {"model": ids, "score": [-1.5] * len(ids)})
    with (tmp_path / "out.csv").open() as file:
        rows = list(csv.reader(file))[1:]
    assert all(model[0] not in "=+-@" and score == "-1.5" for model, score in rows)
    assert read_table(tmp_path / "out.csv", ["model"]).columns["model"] == ids


@given(
    st.lists(
        st.sampled_from(
            [
                *'\n\n\t ,;"1',
                "model",
                "path",
                "modelid",
                "kind",
                "score",
                "target",
                "0.5",
                "nan",
                "Y",
                "N",
                "é",
            ]
        ),
        max_size=25,
    )
)
def test_no_text_crashes_a_reader(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_text("".join(pieces), "utf-8")
    for reader in (
        datasets.load_recordings,
        datasets.read_trial_list,
        datasets.read_enrollment_list,
        datasets.read_ctm,
        datasets.read_textgrid,
    ):
        try:
            reader(path)
        except ValueError as error:
            assert "any.txt" in str(error)
    with contextlib.suppress(ValueError):
        assert not np.isnan(datasets.read_scores(path).scores).any()


@pytest.mark.parametrize(
    ("key_name", "key", "scores"),
    [
        ("trials", "1 a target\n1 b nontarget\n", "1 b -0.5\n1 a 2\n9 z 0\n"),
        ("veri_test.txt", "1 1 a\r\n0 1 b\r\n", "2 1 a\n-0.5 1 b\n"),
        (
            "key.tsv",
            "modelid\tsegmentid\tside\ttargettype\tgender\n1\ta\ta\ttarget\tf\n1\tb\ta\tnontarget\tf\n",
            "modelid\tsegmentid\tside\tLLR\n1\ta\ta\t2\n1\tb\ta\t-0.5\n",
        ),
        ("m_part_01.ndx", "1,a,Y,N,N,N\n1,b,N,N,Y,N\n", "1 a 2.0\n1 b -5e-1\n"),
    ],
    ids=["Kaldi", "VoxCeleb", "NIST", "RedDots"],
)
def test_keys_and_scores_of_other_toolkits(tmp_path, key_name, key, scores):
    (tmp_path / key_name).write_text(key)
    (tmp_path / "scores").write_text(scores)
    trials = datasets.read_scores(tmp_path / "scores", tmp_path / key_name)
    assert trials.pairs == [("1", "a"), ("1", "b")] and trials.scores.tolist() == [2, -0.5]
    assert trials.kinds.tolist() == [
        "target",
        "impostor_known" if "ndx" in key_name else "nontarget",
    ]


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ("m a 1\n", "key, line 2: .* no score for model 'm' and test 'b'"),
        ("m a 1\nm a 2\n", "line 2: duplicate trial"),
        ("m a 1\nm b nan\n", "line 2: the score is 'nan'"),
        ("m a 1\nm b\n", "line 2: 2 fields"),
    ],
)
def test_faulty_score_files(tmp_path, scores, message):
    (tmp_path / "key").write_text("m a target\nm b nontarget\n")
    (tmp_path / "scores").write_text(scores)
    with pytest.raises(ValueError, match=message):
        datasets.read_scores(tmp_path / "scores", tmp_path / "key")


@pytest.fixture
def kaldi(tmp_path, rng):
    soundfile.write(tmp_path / "a call.wav", rng.uniform(-1, 1, 24_000), 8000)
    (tmp_path / "wav.scp").write_text("call a call.wav\n")
    (tmp_path / "segments").write_text("u1 call 0 1\nu2 call 1.0 2.5\nu3 call 2.5 -1\n")
    (tmp_path / "utt2spk").write_text("u1 007\nu2 007\nu3 bob\n")
    (tmp_path / "text").write_text("u1 open  sesame\nu3\n")
    return tmp_path


def test_a_kaldi_folder(kaldi):
    data = datasets.load_kaldi(kaldi)
    assert (data.ids, data.speakers.tolist(), data.phrases.tolist()) == (
        ["u1", "u2", "u3"],
        ["007", "007", "bob"],
        ["open sesame", "", ""],
    )
    assert [len(read_audio(own)[0]) for own in data.audio] == [8000, 12_000, 4000]
    (kaldi / "wav.scp").write_text(f"call touch {kaldi}/ran |\n")
    with pytest.raises(ValueError, match=r"wav\.scp, line 1: a piped command is never run"):
        datasets.load_kaldi(kaldi)
    assert not (kaldi / "ran").exists()


def test_importing_lists_as_a_protocol(kaldi):
    (kaldi / "m.trn").write_text("m u1\n")
    (kaldi / "m.ndx").write_text("m,u2,Y,N,N,N\nm,u3,N,N,N,Y\n")
    datasets.import_protocol(kaldi / "out", kaldi / "m.ndx", kaldi, enroll=kaldi / "m.trn")
    protocol = datasets.load_protocol(kaldi / "out")
    assert [len(read_audio(own)[0]) for own in protocol.client_audio] == [8000, 12_000, 4000]
    assert protocol.kinds.tolist() == ["target", "impostor_unknown"] and protocol.columns[
        "test"
    ] == ["u2", "u3"]
    with pytest.raises(ValueError, match=r"enroll\.csv exists"):
        datasets.import_protocol(kaldi / "out", kaldi / "m.ndx", kaldi, enroll=kaldi / "m.trn")
    (kaldi / "m.trn").write_text("m x/1,x/2\nn y/1 y/2\n")
    assert datasets.read_enrollment_list(kaldi / "m.trn") == {
        "m": ["x/1", "x/2"],
        "n": ["y/1", "y/2"],
    }


def test_ctm(tmp_path):
    (tmp_path / "words.ctm").write_text(
        ";; comment\nu1 1 0.9 0.4 door 0.98\nu1 1 0.1 0.4 open\nu1 1 0.5 0.2 <eps>\nu1 1 1.3 "
        "0.2 now\nu2 A 0 1 yes\n"
    )
    assert datasets.read_ctm(tmp_path / "words.ctm") == {"u1": pytest.approx((0.7, 1.3)), "u2": ()}


@pytest.mark.parametrize(
    ("form", "encoding"),
    [("long_textgrid", "utf-8"), ("short_textgrid", "utf-16"), ("long_textgrid", "utf-8-sig")],
)
def test_textgrid(tmp_path, form, encoding):
    from praatio import textgrid

    grid, path = textgrid.Textgrid(), tmp_path / "u1.TextGrid"
    grid.addTier(textgrid.IntervalTier("phones", [(0.1, 0.2, "o"), (0.2, 0.3, "p")], 0, 2))
    grid.addTier(
        textgrid.IntervalTier(
            "words", [(0.1, 0.5, "öffne"), (0.5, 0.6, "sil"), (0.9, 1.3, "Tür")], 0, 2
        )
    )
    grid.save(str(path), form, includeBlankSpaces=True)
    path.write_text(path.read_text("utf-8"), encoding)
    assert datasets.read_textgrid(path) == pytest.approx((0.7,))
    assert datasets.read_textgrid(path, "phones") == pytest.approx((0.2,))
    with pytest.raises(ValueError, match="name the one of words"):
        datasets.read_textgrid(path, "syllables")


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        (datasets.load_recordings, 'path,phrase\na.wav,"x\nb.wav,y\nc.wav,"x\n', "never closed"),
        (datasets.read_trial_list, "0 u1 1\n1 u1 0\n", "either end"),
        (datasets.read_scores, "0.5 u1 1.5\n", "either end"),
        (datasets.read_scores, "1 a.wav b.wav\n0 a.wav c.wav\n", "this is a key"),
        (datasets.read_ctm, "\n", "is empty"),
    ],
)
def test_what_is_ambiguous_is_not_guessed(tmp_path, reader, text, message):
    (tmp_path / "list").write_text(text)
    with pytest.raises(ValueError, match=message):
        reader(tmp_path / "list")


def test_noises_and_alternatives_in_a_ctm_are_no_words(tmp_path):
    lines = [
        "0 0.1 [SPEECH]",
        "0.1 0.2 open",
        "* * <ALT_BEGIN>",
        "0.4 0.2 the",
        "* * <ALT>",
        "0.4 0.2 a",
        "* * <ALT_END>",
        "0.6 0.1 ++UM++",
        "0.7 0.2 <unk>",
        "0.9 0.1 <SPOKEN_NOISE>",
    ]
    (tmp_path / "a.ctm").write_text("".join(f"u A {own}\n" for own in lines))
    assert datasets.read_ctm(tmp_path / "a.ctm") == {"u": pytest.approx((0.35, 0.65))}


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8", "utf-16"])
def test_a_short_textgrid_with_an_exponent_and_no_final_newline(tmp_path, encoding):
    text = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0 1 <exists> 1 '
    text += '"IntervalTier" "words" 0 1 4\n'
    text += '0 5e-05 ""\n5e-05 0.4 "ouvré"\n0.4 0.6 ""\n0.6 1 "porte"'
    (tmp_path / "a.TextGrid").write_text(text, encoding)
    assert datasets.read_textgrid(tmp_path / "a.TextGrid") == (0.5,)


def test_speechbrains_scores(tmp_path):
    (tmp_path / "scores.txt").write_text("a x 1 0.700000\na y 0 -0.100000\n")
    pairs, kinds, scores = datasets.read_scores(tmp_path / "scores.txt")
    assert (pairs[1], kinds.tolist(), scores.tolist()) == (
        ("a", "y"),
        ["target", "nontarget"],
        [0.7, -0.1],
    )


def test_sdsvs_lists_over_samples_with_no_header(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("models.txt").write_text(
        "model-id phrase-id enroll-file-id1 enroll-file-id2\nm 07 e0 e1\n"
    )
    Path("trials.txt").write_text("model-id evaluation-file-id\nm t0\n")
    for name in ("enrollment/e0", "enrollment/e1", "evaluation/t0"):
        Path("wav", name).parent.mkdir(parents=True, exist_ok=True)
        Path("wav", f"{name}.pcm").write_bytes(bytes(20))
    datasets.import_protocol(
        "out", "trials.txt", "wav", enroll="models.txt", pcm_format="s16le", pcm_rate=16_000
    )
    protocol = datasets.load_protocol("out")
    assert [Path(own.name).stem for own in protocol.client_audio] == ["e0", "e1", "t0"]
    samples, rate = read_audio(protocol.tests[0])
    assert (len(samples), rate) == (10, 16_000)


def test_each_side_of_a_call_is_a_recording_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("call.wav", np.tile([0.25, -0.5], (100, 1)), 8000)
    soundfile.write("e.wav", np.zeros(100), 8000)
    Path("enroll.tsv").write_text("modelid\tsegmentid\tside\nm\te\ta\n")
    Path("key.tsv").write_text(
        "modelid\tsegmentid\tside\ttargettype\nm\tcall\ta\tnontarget\nm\tcall\tb\ttarget\n"
    )
    datasets.import_protocol("out", "key.tsv", ".", enroll="enroll.tsv")
    for name, text in (
        ("wav.scp", "r call.wav"),
        ("utt2spk", "u a\nv b"),
        ("segments", "u r 0 -1 0\nv r 0 -1 1"),
    ):
        Path(name).write_text(text)
    for sides in (datasets.load_protocol("out").tests, datasets.load_kaldi(".").audio):
        assert [read_audio(own)[0][0] for own in sides] == [0.25, -0.5]
    Path("list.csv").write_text("path,channel\ncall.wav,Right\ncall.wav,telephone\n")
    with pytest.raises(ValueError, match="line 3: the channel is 'telephone'"):
        datasets.load_recordings("list.csv")
