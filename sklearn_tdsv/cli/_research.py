"""Commands on protocols and score files."""

import tempfile
from pathlib import Path
from typing import Any

import click

import sklearn_tdsv
from sklearn_tdsv.cli._metrics import choose_columns, metrics, scores_for, study, study_text
from sklearn_tdsv.cli._options import (
    PAPER_SYSTEMS,
    PATH,
    RATE,
    by_option,
    intervals_option,
    json_option,
    make_verifier,
    pcm_options,
    sample_rate_option,
    set_option,
    size_option,
    system_option,
)
from sklearn_tdsv.cli._output import check_writable, show

_APPLIES_TO = {
    "features": PAPER_SYSTEMS,
    "n_components": PAPER_SYSTEMS,
    "sync_points": ("ebd-constrained",),
    "pretrained": ("default",),
    "size": ("default",),
}


def _refuse_unused(names: Any, why: str) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        if (
            option.name in names
            and context.get_parameter_source(option.name or "")
            == click.core.ParameterSource.COMMANDLINE
        ):
            raise click.UsageError(f"{option.opts[0]} has no use {why}.")


@click.command()
@click.argument("folder", type=PATH)
@system_option
@set_option
@click.option(
    "--features",
    type=click.Choice(["mfcc", "larcher", "mporas"]),
    help="The front end of the papers' systems.  [default: mporas for his, otherwise mfcc]",
)
@click.option(
    "--components",
    "n_components",
    type=click.IntRange(1),
    help="The size of their UBM.  [default: 256]",
)
@click.option(
    "--sync-points",
    metavar="N|CTM|FOLDER",
    help="For ebd-constrained: find N in each recording that has none, "
    "or read a CTM file or a folder of TextGrids.",
)
@click.option(
    "--pretrained", is_flag=True, help="Use the pretrained background in place of background.csv."
)
@size_option
@click.option(
    "--false-accept-rate",
    type=RATE,
    help="Sets the threshold. A paper's system gets one only with this.  [default: 0.01]",
)
@sample_rate_option
@click.option(
    "--skip-bad", is_flag=True, help="List bad recordings, reject their trials and carry on."
)
@click.option(
    "--scores", type=PATH, help="Write the rows of trials.csv with their scores and evidence."
)
@click.option("--kaldi-scores", type=PATH, help="Write 'model test score' lines.")
@click.option("--report", type=PATH, help="Write a self-contained HTML page; needs the plot extra.")
@intervals_option
@by_option
@click.option(
    "--against", type=PATH, multiple=True, help="Test another system's score file against this one."
)
@json_option
def evaluate(
    folder: Path,
    system: str,
    settings: dict[str, Any],
    pretrained: bool,
    size: str | None,
    intervals: bool,
    by: tuple[str, ...],
    against: tuple[Path, ...],
    false_accept_rate: float | None,
    features: str | None,
    sync_points: str | None,
    skip_bad: bool,
    scores: Path | None,
    kaldi_scores: Path | None,
    report: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Run a system on a protocol FOLDER, and print its error rates."""
    from sklearn.base import clone

    from sklearn_tdsv import datasets, evaluation
    from sklearn_tdsv._systems import default_features
    from sklearn_tdsv.datasets._building import AUDIO_SUFFIXES, TABLES
    from sklearn_tdsv.datasets._lists import check_kaldi_ids, find_speakers, name_tests
    from sklearn_tdsv.datasets._tables import write_table
    from sklearn_tdsv.evaluation._evaluate import default_sync_points

    _refuse_unused(
        [name for name, systems in _APPLIES_TO.items() if system not in systems],
        f"with --system {system}",
    )
    _refuse_unused(["sample_rate", "settings"] * pretrained, "with --pretrained")
    _refuse_unused(["sample_rate", "settings"] * (size == "large"), "with --size large")
    for output in filter(None, (scores, kaldi_scores, report)):
        check_writable(output)
        if output.resolve() in [(folder / name).resolve() for name in TABLES]:
            raise ValueError(f"{output} is part of the protocol; write somewhere else.")
        if output.suffix.lower() in {".tdsv", *AUDIO_SUFFIXES}:
            raise ValueError(
                f"{output} is named like a model file or a recording; write somewhere else."
            )
    if report:
        from sklearn_tdsv.cli._report import write_report
    protocol = datasets.load_protocol(folder, background=not pretrained)
    test_ids = name_tests(protocol.columns)
    pairs = list(zip(protocol.claims.tolist(), test_ids, strict=True))
    of_models = {
        name: [own[model] for model, _ in pairs] for name, own in protocol.model_columns.items()
    }
    split_by, others = (
        choose_columns(of_models | protocol.columns, by or ()),
        scores_for(pairs, against or (), None),
    )
    if kaldi_scores:
        check_kaldi_ids([*protocol.models, *test_ids])
    if (sync_points or "").isdecimal():
        options["n_sync_points"], sync_points = click.IntRange(1)(sync_points), None
    elif sync_points is None and "n_sync_points" not in settings:
        options["n_sync_points"] = default_sync_points(protocol, system)
    settings = {name: value for name, value in options.items() if value is not None} | settings
    if pretrained or size == "large":
        engine = sklearn_tdsv.PassphraseVerifier.pretrained(
            false_accept_rate or 0.01, size=size or "default"
        )
        engine = engine if pretrained else clone(engine)
    elif system == "default" or false_accept_rate:
        engine = make_verifier(system, features, settings, false_accept_rate or 0.01)
    else:
        engine = sklearn_tdsv.make_engine(system, features, **settings)

    result = evaluation.evaluate(protocol, engine, sync_points=sync_points, skip_bad=skip_bad)
    result.settings["system"] = system
    if system != "default":
        result.settings["features"] = features or default_features(system)
    for problem in result.problems:
        click.echo(f"Skipped: {problem}", err=True)
    if scores:
        columns: dict[str, Any] = {
            name: cells
            for name, cells in protocol.columns.items()
            if name not in ("score", "accepted", "voice_evidence", "phrase_evidence")
        }
        columns["score"] = result.scores.tolist()
        if result.threshold is not None:
            columns["accepted"] = (result.scores >= result.threshold).astype(int).tolist()
        columns |= {f"{name}_evidence": own.tolist() for name, own in result.evidence.items()}
        for name in ("phrase", "sex"):  # The model's, for `tdsv metrics --by`.
            if name in of_models:
                columns.setdefault(name, of_models[name])
        write_table(scores, columns)
    if kaldi_scores:
        datasets.write_kaldi_scores(kaldi_scores, protocol.claims.tolist(), test_ids, result.scores)
    measured: dict[str, Any] = {"metrics": {}}
    if protocol.kinds is not None:
        speakers = None
        if intervals or others or report:
            speakers = find_speakers(pairs, protocol.kinds, protocol.columns.get("speaker"))
        measured = study(
            protocol.kinds, result.scores, result.threshold, speakers, split_by, others
        )
    if report:
        write_report(report, folder.resolve().name, protocol, result, measured, others)

    lines = [f"{system}: {len(protocol.models)} models, {len(result.scores)} trials"]
    if result.threshold is not None:
        lines[0] += f", threshold {result.threshold:.3f}"
    lines.append(
        study_text(measured, system)
        if protocol.kinds is not None
        else "trials.csv has no kind column, so no error rates; --scores writes the scores."
    )
    facts = {
        "settings": result.settings,
        "threshold": result.threshold,
        **measured,
        "skipped": result.problems,
    }
    show(as_json, facts, "\n".join(lines))


@click.command()
@click.argument("source", type=PATH)
@click.argument("folder", type=PATH)
@click.option(
    "--takes",
    "n_enroll",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    help="Takes to enroll in each model.",
)
@click.option(
    "--background-share",
    type=click.FloatRange(0, 1),
    default=0.5,
    show_default=True,
    help="Share of the speakers kept for the background.",
)
@click.option("--seed", "random_state", type=click.IntRange(0), default=0, show_default=True)
@click.option(
    "--trials",
    type=PATH,
    help="Use this trial list, whose ids are in SOURCE, in place of making one.",
)
@click.option("--enroll", type=PATH, help="With --trials: a .trn, spk2utt or NIST enrollment list.")
@click.option(
    "--background",
    type=PATH,
    help="With --trials: the background speech, in any form that SOURCE takes.",
)
@pcm_options
@json_option
def protocol(
    source: Path,
    folder: Path,
    trials: Path | None,
    enroll: Path | None,
    background: Path | None,
    pcm_format: str | None,
    pcm_rate: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Write a protocol FOLDER whose background and clients share no speaker.

    SOURCE is a folder of speaker/phrase/take.wav, a Kaldi data folder, or a CSV list.
    """
    from sklearn_tdsv import datasets
    from sklearn_tdsv.datasets._sources import load_source

    if trials:
        _refuse_unused(options, "with --trials")
        datasets.import_protocol(
            folder,
            trials,
            source,
            enroll=enroll,
            background=background,
            pcm_format=pcm_format,
            pcm_rate=pcm_rate,
        )
    else:
        _refuse_unused(["enroll", "background", "pcm_format", "pcm_rate"], "without --trials")
        data = load_source(source)
        datasets.make_protocol(
            folder,
            data.audio,
            data.speakers,
            data.phrases,
            data.sessions,
            sexes=data.sexes,
            **options,
        )
    written = datasets.load_protocol(folder)
    facts = {"n_models": len(written.models), "n_trials": len(written.claims)}
    show(
        as_json,
        facts,
        f"Wrote {folder}: {len(written.models)} models, {len(written.claims)} trials",
    )


@click.command()
@click.argument("names", nargs=-1, required=True)
@click.option(
    "--to",
    "folder",
    type=PATH,
    envvar="TDSV_CORPORA",
    help="The folder of corpora.  [default: $TDSV_CORPORA, or tdsv in scikit-learn's data home]",
)
@click.option(
    "--source",
    metavar="PATH|URL",
    help="In place of GitHub: a clone, a folder of clones, or a repository's ZIP archive.",
)
@json_option
def fetch(names: tuple[str, ...], folder: Path | None, source: str | None, as_json: bool) -> None:
    """Build corpora from their public sources, and print their licences and folders.

    The protocols are phone, commands, sentences, fsdd, phrases, pins/english and pins/arabic.
    "all" adds the other speech and sounds that the benchmarks and the training scripts read.
    """
    from sklearn_tdsv.datasets._corpora import CORPORA, credit_of, fetch_corpus

    credits = {name: credit_of(name) for name in (CORPORA if names == ("all",) else names)}
    found = {
        name: {"folder": str(fetch_corpus(name, folder, source=source)), "credit": credit}
        for name, credit in credits.items()
    }
    show(as_json, found, "\n".join(own["folder"] for own in found.values()))


@click.command()
@click.pass_context
def demo(context: click.Context) -> None:
    """Evaluate every system on synthetic voices, from audio files to error rates."""
    click.echo("These voices are synthetic: the figures show that it runs, not how accurate it is.")
    data = sklearn_tdsv.datasets.make_passphrases(n_speakers=24, n_phrases=4, n_free=2)
    with tempfile.TemporaryDirectory() as folder:
        sklearn_tdsv.datasets.make_protocol(
            folder, data.audio, data.speakers, data.phrases, data.sessions
        )
        for system in (*PAPER_SYSTEMS, "default"):
            click.echo()
            context.invoke(evaluate, folder=Path(folder), system=system, settings={})


COMMANDS = [evaluate, metrics, protocol, fetch, demo]
