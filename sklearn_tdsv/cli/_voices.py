"""Commands on a model file."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import sklearn_tdsv
from sklearn_tdsv.cli._options import (
    PATH,
    RATE,
    audio_options,
    json_option,
    keep_audio_option,
    make_verifier,
    mic_option,
    model_argument,
    sample_rate_option,
    set_option,
    size_option,
    system_option,
)
from sklearn_tdsv.cli._output import check_writable, show


def _recordings(paths: Sequence[Path], how: dict[str, Any]) -> list[Any]:
    return [sklearn_tdsv.Recording(own, **how) for own in paths]


class _Deciding(click.Command):
    """A command whose status 0 means "accepted", so that a name such as --help must not give it."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--help" in args[: args.index("--") if "--" in args else None] and len(args) > 1:
            raise click.UsageError("--help takes no other arguments here.")
        return super().parse_args(ctx, args)


@click.command()
@model_argument
@click.argument("source", type=PATH)
@system_option
@set_option
@click.option(
    "--false-accept-rate",
    type=RATE,
    default=0.01,
    show_default=True,
    help="For impostors who know the phrase.",
)
@sample_rate_option
@size_option
@click.option("--force", is_flag=True, help="Write over MODEL, and lose everybody enrolled in it.")
@json_option
def train(
    model: Path,
    source: Path,
    system: str,
    settings: dict[str, Any],
    false_accept_rate: float,
    sample_rate: int | None,
    size: str | None,
    force: bool,
    as_json: bool,
) -> None:
    """Train a background model and its threshold.

    SOURCE is a CSV list (path, speaker, phrase), a protocol folder, a Kaldi data folder, or a
    folder of speaker/phrase/take.wav.
    """
    from sklearn_tdsv._verifier.locks import taking_turns
    from sklearn_tdsv.datasets._sources import load_source

    def check_free() -> None:
        if model.exists() and not force:
            raise ValueError(f"{model} exists; --force writes over it, and loses everybody in it.")

    check_writable(model)
    check_free()
    settings = ({"sample_rate": sample_rate} if sample_rate else {}) | settings
    if size != "large":
        verifier = make_verifier(system, None, settings, false_accept_rate)
    elif settings or system != "default":
        raise click.UsageError("--size large takes no --system, --set or --sample-rate.")
    else:
        verifier = sklearn_tdsv.PassphraseVerifier.pretrained(false_accept_rate, size=size)
    data = load_source(source)
    verifier.fit(data.audio, data.speakers, data.phrases, data.sessions)
    with taking_turns(model.resolve()):
        check_free()
        verifier.save(model)
    facts = {
        "n_recordings": len(data.audio),
        "sample_rate": verifier.sample_rate_,
        "threshold": verifier.threshold_,
        "false_reject_rate": verifier.false_reject_rate_,
    }
    show(
        as_json,
        facts,
        f"Trained {model} on {len(data.audio)} recordings at {verifier.sample_rate_} Hz; "
        f"threshold {verifier.threshold_:.3f}",
    )


@click.command()
@model_argument
@click.argument("name")
@click.argument("takes", type=PATH, nargs=-1)
@mic_option
@audio_options
@click.option(
    "--free-speech",
    type=PATH,
    multiple=True,
    help="The same person saying anything; may be repeated.",
)
@click.option("--replace", is_flag=True, help="Replace someone of that name.")
@keep_audio_option
@size_option
@json_option
def enroll(
    model: Path,
    name: str,
    takes: Sequence[Any],
    mic: bool,
    how: dict[str, Any],
    free_speech: tuple[Path, ...],
    replace: bool,
    keep_audio: bool,
    size: str | None,
    as_json: bool,
) -> None:
    """Enroll NAME from takes of their pass-phrase, best three.

    A MODEL that does not exist yet starts from the pretrained background.
    """
    if Path(name).suffix and os.path.isfile(name):  # noqa: PTH113  A name may be too long for a path.
        raise click.UsageError(f"{name} is a file; give NAME before the takes.")
    if bool(takes) == mic:
        raise click.UsageError("Give TAKES or --mic.")
    if mic:
        from sklearn_tdsv.cli._microphone import opened_for_recording, record_takes

        takes = record_takes(
            opened_for_recording(model, name, "n_takes", replace, size), "your pass-phrase", 3
        )
    else:
        takes = _recordings(takes, how)
    with sklearn_tdsv.PassphraseVerifier.editing(model, size=size) as verifier:
        verifier.enroll(
            name, takes, _recordings(free_speech, how), replace=replace, keep_audio=keep_audio
        )
    show(as_json, {"enrolled": name, "n_takes": len(takes)}, f"Enrolled {name}")


@click.command(cls=_Deciding)
@model_argument
@click.argument("name")
@click.argument("audio", type=PATH, required=False)
@mic_option
@audio_options
@click.option("--free-speech", type=PATH, help="A second utterance, of any words.")
@click.option(
    "--prompt", metavar="WORDS", help="What `tdsv prompt` printed; AUDIO must hold these words."
)
@json_option
def verify(
    model: Path,
    name: str,
    audio: Path | None,
    mic: bool,
    how: dict[str, Any],
    free_speech: Path | None,
    prompt: str | None,
    as_json: bool,
) -> int:
    """Decide whether AUDIO is NAME saying their pass-phrase.

    Exits with 0 on accept, 1 on reject and 2 on error.
    """
    if bool(audio) == mic:
        raise click.UsageError("Give AUDIO or --mic.")
    verifier = sklearn_tdsv.PassphraseVerifier.load(model)
    attempts = _recordings([own for own in (audio, free_speech) if own], how)
    if mic:
        from sklearn_tdsv.cli._microphone import record

        verifier.get_voiceprint(name)  # Before anybody speaks in vain.
        attempts.insert(0, record(verifier, f"Say {prompt or 'your pass-phrase'}."))
    decision = verifier.verify(name, *attempts, prompt=prompt)
    if mic and not decision and not (report := verifier.check_take(attempts[0])):
        click.echo(report.message, err=True)
    verdict = "accepted" if decision else f"rejected: {decision.reason}"
    show(
        as_json,
        asdict(decision) | {"name": name},
        f"{verdict} (score {decision.score:.3f}, threshold {decision.threshold:.3f})",
    )
    return 0 if decision else 1


@click.command(cls=_Deciding)
@model_argument
@click.argument("audio", type=PATH)
@audio_options
@json_option
def identify(model: Path, audio: Path, how: dict[str, Any], as_json: bool) -> int:
    """Print who is saying their pass-phrase in AUDIO.

    Exits with 0 if somebody is, 1 if nobody is and 2 on error.
    """
    found = sklearn_tdsv.PassphraseVerifier.load(model).identify_decision(
        *_recordings([audio], how)
    )
    facts = (
        {"name": found.name, "start": found.start, "end": found.end} if found else {"name": None}
    )
    show(as_json, facts, str(facts["name"] or "(nobody)"))
    return 0 if found else 1


@click.command("list")
@model_argument
@json_option
def list_names(model: Path, as_json: bool) -> None:
    """Print who is enrolled."""
    names = sklearn_tdsv.PassphraseVerifier.load(model).names_
    show(as_json, {"names": names}, "\n".join(names))


@click.command()
@click.argument("model", type=click.Path(exists=True, path_type=Path))
@click.argument("name")
@json_option
def remove(model: Path, name: str, as_json: bool) -> None:
    """Remove NAME, and all that the file holds of them."""
    with sklearn_tdsv.PassphraseVerifier.editing(model) as verifier:
        verifier.remove(name)
    show(as_json, {"removed": name}, f"Removed {name}")


@click.command("add-takes")
@click.argument("model", type=click.Path(exists=True, path_type=Path))
@click.argument("name")
@click.argument("takes", type=PATH, nargs=-1, required=True)
@audio_options
@json_option
@click.option(
    "--confirmed",
    is_flag=True,
    help="Another factor showed that they are NAME's, so they need not pass `verify`.",
)
def add_takes(
    model: Path,
    name: str,
    takes: tuple[Path, ...],
    how: dict[str, Any],
    as_json: bool,
    confirmed: bool,
) -> None:
    """Add recent takes of NAME's pass-phrase."""
    with sklearn_tdsv.PassphraseVerifier.editing(model) as verifier:
        n_takes = (
            verifier.add_takes(name, _recordings(takes, how), confirmed=confirmed)
            .get_voiceprint(name)
            .n_takes
        )
    show(as_json, {"name": name, "n_takes": n_takes}, f"{name} now has {n_takes} takes")


@click.command()
@click.argument("model", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--to", "target", type=PATH, help="Move to the engine and threshold of this model file."
)
@click.option("--pretrained", is_flag=True, help="Move to the pretrained model.")
@size_option
@json_option
def upgrade(
    model: Path, target: Path | None, pretrained: bool, size: str | None, as_json: bool
) -> None:
    """Bring MODEL to the current file format, or everybody in it to another background.

    A move needs the audio that `enroll --keep-audio` keeps. If anybody lacks it, nothing changes.
    """
    verifiers = sklearn_tdsv.PassphraseVerifier
    if target and pretrained:
        raise click.UsageError("Give --to or --pretrained, not both.")
    if size and not pretrained:
        raise click.UsageError("--size has no use without --pretrained.")
    if target:
        verifiers.load(target).upgrade_file(model)
    elif pretrained:
        old = verifiers.load(model)
        verifiers.pretrained(old.false_accept_rate, size=size or old.system_.size).upgrade_file(
            model
        )
    else:
        verifiers.load(model).save(model)
    upgraded = verifiers.load(model)
    facts = {"n_people": len(upgraded.names_), "background": upgraded.background_}
    show(
        as_json,
        facts,
        "Upgraded {}: {n_people} people, background {background}".format(model, **facts),
    )


COMMANDS = [train, enroll, add_takes, verify, identify, list_names, remove, upgrade]
