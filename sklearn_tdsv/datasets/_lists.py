"""Trial lists, keys and score files of Kaldi, VoxCeleb, NIST, RedDots, SdSV and others."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sklearn_tdsv._base.progress import logger
from sklearn_tdsv._scores.trials import KINDS
from sklearn_tdsv.datasets._protocol import UNSPECIFIED, check_key, check_no_repeats, parse_kinds
from sklearn_tdsv.datasets._tables import (
    StrPath,
    Table,
    as_id,
    has_columns,
    parse_number,
    read_lines,
    read_table,
)

_LABELS = {"target": "target", "nontarget": UNSPECIFIED}
_SDSV_LABELS = dict(zip(("tc", "tw", "ic", "iw"), KINDS, strict=True)) | {
    "tgt": "target",
    "imp": UNSPECIFIED,
}
_VOXCELEB_LABELS = {"1": "target", "0": UNSPECIFIED}
# An .ndx line has four flags: target-correct, target-wrong, impostor-correct, impostor-wrong.
_NDX_FLAGS = {tuple("Y" if own == kind else "N" for own in KINDS): kind for kind in KINDS}


class TrialList(NamedTuple):
    """Trials by name.

    Attributes
    ----------
    pairs : list of (str, str)
        Each trial's model and test.
    kinds : ndarray of str or None
        "target", one of the three other kinds, or "nontarget" where the list says no more.
    scores : ndarray of float or None
    """

    pairs: list[tuple[str, str]]
    kinds: np.ndarray | None
    scores: np.ndarray | None


def _column_scores(table: Table, name: str) -> np.ndarray | None:
    if name not in table.columns:
        return None
    return np.array([table.number(cell, row, name) for row, cell in enumerate(table.columns[name])])


def name_tests(columns: dict[str, list[str]]) -> list[str]:
    """Give an id to the test of each row of a ``trials.csv``: its ``test`` cell, or its path."""
    if all(columns.get("test", [""])):
        return list(map(as_id, columns["test"]))
    names = [as_id(path).replace("\\", "/") for path in columns["path"]]
    for detail in ("start", "end", "channel", "free_path"):
        if detail in columns and len(set(zip(columns["model"], names, strict=True))) < len(names):
            names = [f"{name}@{cell}" for name, cell in zip(names, columns[detail], strict=True)]
    return names


def _own_table(path: StrPath) -> tuple[TrialList, Any]:
    table = read_table(path, ["model", "path"])
    tests = name_tests(table.columns)
    kinds = parse_kinds(table) if any(table.columns.get("kind", ())) else None
    return TrialList(
        list(zip(table.ids("model"), tests, strict=True)), kinds, _column_scores(table, "score")
    ), table.place


def _nist_table(path: StrPath) -> tuple[TrialList, Any]:
    table = read_table(path, ["modelid"])
    column = "segmentid" if "segmentid" in table.columns else "segment"
    if column not in table.columns:
        raise ValueError(f"{path}: no segmentid column.")
    sides = ["" if side.lower() in ("", "a") else f":{side.lower()}" for side in table.ids("side")]
    tests = [name + side for name, side in zip(table.ids(column), sides, strict=True)]
    kinds = parse_kinds(table, "targettype") if "targettype" in table.columns else None
    return TrialList(
        list(zip(table.ids("modelid"), tests, strict=True)), kinds, _column_scores(table, "llr")
    ), table.place


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _sdsv_header(path: StrPath) -> tuple[list[str], list[tuple[str, str]]]:
    """Return the column names, if the file starts with those of SdSV, and the lines under them."""
    lines = list(read_lines(path))
    header = lines[0][1].lower().replace("_", "-").replace(",", " ").split()
    if header[:1] != ["model-id"]:
        return [], lines
    if len(lines) == 1:
        raise ValueError(f"{path}: no rows under the header.")
    return header, lines[1:]


def _plain_list(path: StrPath, as_scores: bool) -> tuple[TrialList, Any]:
    """Read lines of fields. All lines together tell the layout, since an id may be a number."""
    places, rows = [], []
    header, lines = _sdsv_header(path)
    has_commas = bool(header) or Path(path).suffix.lower() == ".ndx"
    for place, text in lines:
        places.append(place)
        rows.append((text.replace(",", " ") if has_commas else text).split())
        if len(rows[-1]) != len(rows[0]) or len(rows[0]) not in (2, 3, 4, 6):
            raise ValueError(
                f"{place}: {len(rows[-1])} fields; every line needs a model, a test, and a label "
                "or score."
            )
    columns = list(zip(*rows, strict=True))
    names = _LABELS | (_SDSV_LABELS if header else {})

    def labelled(cells: Sequence[Any], names: dict[Any, str]) -> np.ndarray:
        for row, cell in enumerate(cells):
            if cell not in names:
                raise ValueError(f"{places[row]}: the label is {cell!r}, not one of {list(names)}.")
        return np.array([names[cell] for cell in cells])

    kinds = scores = None
    if len(columns) == 6:
        kinds = labelled([tuple(flag.upper() for flag in row[2:]) for row in rows], _NDX_FLAGS)
    elif len(columns) > 2 and columns[-1][0].lower() in names:
        kinds = labelled([cell.lower() for cell in columns.pop()], names)
    elif len(columns) == 4:  # SpeechBrain's: model, test, 1 or 0, score.
        if all(set(columns[at]) <= set(_VOXCELEB_LABELS) for at in (2, 3)):
            raise ValueError(f"{path}: either of the last two fields could be the label.")
        if columns[2][0] not in _VOXCELEB_LABELS:
            raise ValueError(
                f"{places[0]}: the fourth field must be target or nontarget, or the third 1 or 0."
            )
        kinds = labelled(columns.pop(2), _VOXCELEB_LABELS)
    elif len(columns) == 3 and not as_scores:
        is_first, is_last = (set(columns[at]) <= set(_VOXCELEB_LABELS) for at in (0, 2))
        if is_first and is_last:
            raise ValueError(f"{path}: either end could be the label; use target and nontarget.")
        kinds = labelled(columns.pop(2 if is_last else 0), _VOXCELEB_LABELS)
    if len(columns) == 3:
        # Ids may be whole numbers, so a fraction at one end tells more than a number does.
        first, last = (
            (_is_number(columns[at][0]), not all(map(str.isdecimal, columns[at]))) for at in (0, 2)
        )
        if all((*first, *last)) or (first > last and set(columns[0]) <= set(_VOXCELEB_LABELS)):
            raise ValueError(f"{path}: either end could be the score, or this is a key.")
        at = 0 if first > last else 2
        scores = np.array(
            [
                parse_number(cell, place, "the score")
                for cell, place in zip(columns.pop(at), places, strict=True)
            ]
        )
    pairs = list(zip(map(as_id, columns[0]), map(as_id, columns[1]), strict=True))
    return TrialList(pairs, kinds, scores), places.__getitem__


def _read(path: StrPath, as_scores: bool) -> tuple[TrialList, Any]:
    if has_columns(path, ["model", "path"]):
        trials, place = _own_table(path)
    elif has_columns(path, ["modelid"]):
        trials, place = _nist_table(path)
    else:
        trials, place = _plain_list(path, as_scores)
    check_no_repeats(trials.pairs, place, "trial")
    return trials, place


def read_trial_list(path: StrPath) -> TrialList:
    """Read a list of trials, with its answers if it has them.

    Parameters
    ----------
    path : path
        Kaldi (``model test target``), VoxCeleb (``1 enroll.wav test.wav``), NIST SRE TSV, SdSV,
        a RedDots or RSR2015 ``.ndx``, or a ``trials.csv``.

    Returns
    -------
    TrialList
    """
    return _read(path, as_scores=False)[0]


def read_scores(path: StrPath, key: StrPath | None = None) -> TrialList:
    """Read a score file, and match it with its key.

    Parameters
    ----------
    path : path
        Kaldi (``model test score``), VoxCeleb (``score enroll.wav test.wav``), NIST SRE TSV,
        SpeechBrain (``model test 1 score``), scores alone in the order of `key`, or
        what ``tdsv evaluate --scores`` wrote.
    key : path, default=None
        Anything `read_trial_list` reads. Every trial in it needs a score; other scores are
        dropped.

    Returns
    -------
    TrialList
    """
    if key is not None and all(
        len(text.split()) == 1 and _is_number(text) for _, text in read_lines(path)
    ):
        scored = read_trial_list(key)  # As SdSV has it: one score a line, in the key's order.
        scores = [parse_number(text, place, "the score") for place, text in read_lines(path)]
        if len(scores) != len(scored.pairs):
            raise ValueError(f"{path} has {len(scores)} scores for {len(scored.pairs)} trials.")
        scored = scored._replace(scores=np.array(scores))
    else:
        scored, _ = _read(path, as_scores=True)
    if scored.scores is None:
        raise ValueError(f"{path} holds no scores.")
    if key is not None:
        answers, place = _read(key, as_scores=False)
        if answers.kinds is None:
            raise ValueError(f"{key} does not say which trials are targets.")
        score_of = dict(zip(scored.pairs, scored.scores, strict=True))
        for row, pair in enumerate(answers.pairs):
            if pair not in score_of:
                raise ValueError(
                    f"{place(row)}: {path} has no score for model {pair[0]!r} and test {pair[1]!r}."
                )
        scored = answers._replace(scores=np.array([score_of[pair] for pair in answers.pairs]))
    if scored.kinds is not None:
        check_key(scored.kinds, key or path)
    return scored


def write_kaldi_scores(
    path: StrPath, models: Sequence[str], tests: Sequence[str], scores: Any
) -> None:
    """Write ``model test score`` lines.

    Parameters
    ----------
    path : path
        The file to write.
    models, tests : sequence of str
        The ids of each trial, with no spaces in them.
    scores : array-like of shape (n_trials,)
        Their scores.
    """
    check_kaldi_ids(chain(models, tests))
    lines = [
        f"{model} {test} {float(score)!r}\n"
        for model, test, score in zip(models, tests, scores, strict=True)
    ]
    Path(path).write_text("".join(lines), encoding="utf-8")


def check_kaldi_ids(ids: Any) -> None:
    """Refuse ids that a Kaldi file cannot hold."""
    for name in dict.fromkeys(map(str, ids)):
        if name.split() != [name]:
            raise ValueError(
                f"A Kaldi file cannot hold the id {name!r}: it is empty or has a space."
            )


def read_enrollment_list(path: StrPath) -> dict[str, list[str]]:
    """Read which utterances enroll each model.

    Parameters
    ----------
    path : path
        A RedDots or RSR2015 ``.trn`` (``model a,b,c``), Kaldi's ``spk2utt`` (``model a b c``),
        a NIST SRE enrollment TSV, or SdSV's ``model_enrollment.txt``.

    Returns
    -------
    dict of str to list of str
    """
    if has_columns(path, ["modelid"]):
        table = _nist_table(path)[0].pairs
    else:
        table, (header, lines) = [], _sdsv_header(path)
        n_labels = sum(own in ("phrase-id", "gender") for own in header)
        for place, text in lines:
            model, *utterances = map(as_id, text.replace(",", " ").split() or [""])
            del utterances[:n_labels]
            if not utterances:
                raise ValueError(f"{place}: model {model!r} has no utterance.")
            table += [(model, utterance) for utterance in utterances]
    models: dict[str, list[str]] = {}
    for model, utterance in dict.fromkeys(table):
        models.setdefault(model, []).append(utterance)
    return models


def read_columns(
    pairs: Sequence[tuple[str, str]], paths: Sequence[StrPath | None]
) -> dict[str, list[str]]:
    """Return what those of the files that are tables say of each of these trials."""
    columns = {"model": [model for model, _ in pairs]}
    for path in filter(None, paths):
        for required in (["model", "path"], ["modelid"]):
            if has_columns(path, required):
                row_of = {own: row for row, own in enumerate(read_trial_list(path).pairs)}
                rows = [row_of[own] for own in pairs]
                for name, cells in read_table(path, required).columns.items():
                    columns[name] = [cells[row] for row in rows]
    return columns


def find_speakers(
    pairs: Sequence[tuple[str, str]], kinds: np.ndarray, real: Sequence[str] | None
) -> np.ndarray:
    """Return a number for the claimed and the real speaker of each trial.

    A list seldom names them. But a model and a test are one person's if they meet in a target or
    wrong-phrase trial, and so are tests with one `real` speaker.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    models, tests = zip(*pairs, strict=True)
    names, nodes = np.unique([models, real if real and all(real) else tests], return_inverse=True)
    nodes = nodes.reshape(2, -1)
    # In VoxCeleb's lists a model is a recording, and may be a test too. Other ids just coincide.
    if real or not all("." in own for own in models):
        nodes[1] += len(names)
    same = nodes[:, np.isin(kinds, ["target", "wrong_phrase"])]
    links = coo_array((np.ones(same.shape[1]), tuple(same)), shape=(2 * len(names),) * 2)
    speakers = connected_components(links, directed=False)[1][nodes].T
    if not (real and all(real)):
        logger.warning(
            "The trials have no speaker column, and seem to be of %d speakers. If there are fewer, "
            "as when one has several phrases, the intervals are too narrow: add that column.",
            len(np.unique(speakers)),
        )
    return speakers
