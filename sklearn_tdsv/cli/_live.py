"""Commands that follow a stream, or work with prompts; and one that gets them all ready."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import sklearn_tdsv
from sklearn_tdsv.cli._options import (
    audio_options,
    json_option,
    keep_audio_option,
    mic_option,
    model_argument,
    size_option,
)
from sklearn_tdsv.cli._output import show


@contextmanager
def _stream(
    source: str | None, least_rate: int | None, how: dict[str, Any]
) -> Iterator[tuple[Iterator[Any], int]]:
    """Open a file, standard input or the microphone as chunks and their rate."""
    from sklearn_tdsv._audio.decoding import Limits, mono_blocks
    from sklearn_tdsv._audio.streams import decoded, open_stream
    from sklearn_tdsv.cli._microphone import microphone

    if source is None:
        with microphone(least_rate) as opened:
            click.echo("Listening; Ctrl-C stops.", err=True)
            yield opened
        return
    recording, is_piped = sklearn_tdsv.Recording(source, **how), source == "-"
    try:
        with (
            decoded(sys.stdin.buffer, recording, is_live=True)
            if is_piped
            else open_stream(recording) as stream
        ):
            yield mono_blocks(stream, recording, Limits()), stream.rate
    except sklearn_tdsv.ModelFileError:
        raise
    except ValueError as error:
        raise ValueError(f"{'Standard input' if is_piped else source}: {error}") from None


@click.command()
@model_argument
@click.argument("source", required=False)
@mic_option
@audio_options
@click.option(
    "--name", "names", multiple=True, help="Listen only for this person; may be repeated."
)
@json_option
def listen(
    model: Path,
    source: str | None,
    mic: bool,
    names: tuple[str, ...],
    as_json: bool,
    how: dict[str, Any],
) -> int:
    """Print a line whenever somebody says their pass-phrase.

    SOURCE is a file, or - for standard input; with none, the microphone is used. Exits with 0 if
    somebody was heard, 1 if nobody was and 2 on error.
    """
    if source is not None and mic:
        raise click.UsageError("Give SOURCE or --mic, not both.")
    if source is None and how.get("format") and not mic:
        source = "-"
    if source is None and how:
        raise click.UsageError("--format, --rate and --channel have no use with the microphone.")
    verifier, was_heard = sklearn_tdsv.PassphraseVerifier.load(model), False
    for name in names:
        verifier.get_voiceprint(name)
    try:
        with _stream(source, verifier.sample_rate_, how) as (chunks, rate):
            for decision in verifier.listen(chunks, rate, names or None):
                text = f"{decision.name}\t{decision.start:.2f}\t{decision.end:.2f}"
                was_heard = True  # First, since whoever reads the line may stop us at once.
                show(as_json, asdict(decision), text)
    except KeyboardInterrupt:  # The usual way to stop.
        pass
    return 0 if was_heard else 1


@click.command("enroll-words")
@model_argument
@click.argument("name")
@click.argument(
    "folder", type=click.Path(exists=True, file_okay=False, path_type=Path), required=False
)
@mic_option
@click.option(
    "--words",
    default="0 1 2 3 4 5 6 7 8 9",
    show_default=True,
    help="With --mic: the words to record.",
)
@click.option("--replace", is_flag=True, help="Replace the words that NAME has.")
@keep_audio_option
@size_option
@json_option
def enroll_words(
    model: Path,
    name: str,
    folder: Path | None,
    mic: bool,
    words: str,
    size: str | None,
    as_json: bool,
    **options: bool,
) -> None:
    """Enroll the words that NAME's prompts are drawn from.

    FOLDER holds word/take.wav, best three takes of each word.
    """
    from sklearn_tdsv.cli._microphone import opened_for_recording, record_takes
    from sklearn_tdsv.datasets import load_folder

    if bool(folder) == mic:
        raise click.UsageError("Give FOLDER or --mic.")
    takes: dict[str, list[Any]] = {}
    if folder:
        found = load_folder(folder)
        for word, take in zip(found.speakers.tolist(), found.audio, strict=True):
            takes.setdefault(word, []).append(take)
    else:
        verifier = opened_for_recording(model, name, "words", options["replace"], size)
        takes = {word: record_takes(verifier, f'"{word}"', 3) for word in words.split()}
    with sklearn_tdsv.PassphraseVerifier.editing(model, size=size) as verifier:
        verifier.enroll_words(name, takes, **options)
    show(
        as_json, {"enrolled": name, "words": list(takes)}, f"Enrolled {len(takes)} words of {name}"
    )


@click.command()
@model_argument
@click.argument("name")
@click.option("--length", type=int, default=5, show_default=True, help="The number of words.")
@json_option
def prompt(model: Path, name: str, length: int, as_json: bool) -> None:
    """Print fresh words for NAME to say, to pass to `tdsv verify --prompt`."""
    words = sklearn_tdsv.PassphraseVerifier.load(model).make_prompt(name, length)
    show(as_json, {"name": name, "prompt": words}, " ".join(words))


@click.command("warm-up")
@size_option
def warm_up(size: str | None) -> None:
    """Compile what the verifier runs, so that its first real call is quick.

    Run it when an image is built. With --size large it downloads the neural models too.
    """
    import tempfile

    import numpy as np
    import soundfile

    from sklearn_tdsv.datasets import make_passphrases

    audio = make_passphrases(n_speakers=1, n_phrases=2, n_sessions=4).audio
    verifier = sklearn_tdsv.PassphraseVerifier.pretrained(size=size or "default")
    verifier.enroll("a", audio[:3], audio[4:5]).enroll_words("a", {"0": audio[:3], "1": audio[4:7]})
    samples, rate = np.concatenate([audio[3].source[0], audio[7].source[0]]), audio[3].source[1]
    with tempfile.TemporaryDirectory() as folder:
        soundfile.write(attempt := Path(folder, "attempt.wav"), samples, rate)
        verifier.verify("a", attempt, audio[7] if size != "large" else None)
        verifier.verify("a", attempt, prompt="0 1")
    list(verifier.listen([samples], rate))


COMMANDS = [listen, enroll_words, prompt, warm_up]
