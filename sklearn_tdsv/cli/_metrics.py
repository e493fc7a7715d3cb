"""Error rates as the commands report them: with intervals, by a column, and between systems."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from sklearn_tdsv.cli._options import PATH, by_option, intervals_option, json_option
from sklearn_tdsv.cli._output import show, table_text


def study(
    kinds: Any,
    scores: Any,
    threshold: float | None,
    speakers: Any,
    by: Mapping[str, Any],
    others: Mapping[str, Any],
) -> dict[str, Any]:
    """Measure one system; with `speakers`, give intervals and compare the `others` with it."""
    from sklearn_tdsv.evaluation import compare_systems, error_table, error_tables_by

    facts: dict[str, Any] = {"metrics": error_table(kinds, scores, threshold, speakers=speakers)}
    if by:
        facts["by"] = {
            name: error_tables_by(own, kinds, scores, threshold) for name, own in by.items()
        }
    if others:
        facts["others"] = {
            name: study(kinds, own, None, speakers, by, {})
            | {"comparison": compare_systems(kinds, scores, own, speakers)}
            for name, own in others.items()
        }
    return facts


def tables_of(facts: dict[str, Any], name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the tables of a `study` with their headings."""
    yield name, facts["metrics"]
    for column, tables in facts.get("by", {}).items():
        yield from ((f"{name}, {column} = {value}", own) for value, own in tables.items())
    for other, own in facts.get("others", {}).items():
        yield from tables_of(own, other)
        yield f"The EER of {other} less that of {name}", own["comparison"]


def study_text(facts: dict[str, Any], name: str) -> str:
    """Lay the tables out; a lone one needs no heading."""
    tables = list(tables_of(facts, name))
    if len(tables) == 1:
        return table_text(tables[0][1])
    return "\n\n".join(f"{heading}\n{table_text(own)}" for heading, own in tables)


def scores_for(
    pairs: Sequence[tuple[str, str]], paths: Sequence[Path], key: Path | None
) -> dict[str, Any]:
    """Read other systems' scores of these trials, in this order."""
    from sklearn_tdsv.datasets import read_scores

    found = {}
    for path in paths:
        trials: Any = read_scores(path, key)
        score_of = dict(zip(trials.pairs, trials.scores, strict=True))
        if missing := [own for own in pairs if own not in score_of]:
            raise ValueError(
                f"{path} has no score for model {missing[0][0]!r} and test {missing[0][1]!r}; "
                "systems are compared on the same trials."
            )
        found[str(path)] = [score_of[own] for own in pairs]
    return found


def choose_columns(columns: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """Pick the columns that --by names."""
    for name in names:
        if name.lower() not in columns:
            raise ValueError(
                f"--by: the trials have no column {name!r}. They have: {', '.join(columns)}."
            )
    return {name: columns[name.lower()] for name in names}


@click.command()
@click.argument("scores", type=PATH, nargs=-1, required=True)
@click.option("--key", type=PATH, help="The answers, if SCORES does not hold them.")
@click.option(
    "--threshold", type=float, help="Also print the first's error rates at this threshold."
)
@intervals_option
@by_option
@json_option
def metrics(
    scores: tuple[Path, ...],
    key: Path | None,
    threshold: float | None,
    intervals: bool,
    by: tuple[str, ...],
    as_json: bool,
) -> None:
    """Print the error rates of any system's SCORES; test any further ones against the first.

    Kaldi, VoxCeleb, NIST SRE, RedDots, RSR2015, SdSV and SpeechBrain lists are read, and those of
    `tdsv evaluate`.
    """
    from sklearn_tdsv.datasets._lists import find_speakers, read_columns, read_scores

    first, *rest = scores
    trials = read_scores(first, key)
    if trials.kinds is None or trials.scores is None:
        raise ValueError(f"{first} does not say which trials are targets; give --key.")
    columns = read_columns(trials.pairs, [first, key]) if by or intervals or rest else {}
    speakers = None
    if intervals or rest:
        speakers = find_speakers(trials.pairs, trials.kinds, columns.get("speaker"))
    others = scores_for(trials.pairs, rest, key)
    facts = study(
        trials.kinds, trials.scores, threshold, speakers, choose_columns(columns, by), others
    )
    show(as_json, facts, study_text(facts, str(first)))
