"""Options that several commands share."""

import ast
from functools import wraps
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)


RATE = click.FloatRange(0, 1, min_open=True, max_open=True)


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


sample_rate_option = click.option(
    "--sample-rate",
    type=int,
    help="Rate to train at, in Hz.  [default: the lowest found, at most 16000]",
)


def pcm_options(command: Any) -> Any:
    """Add the options for audio with no header."""
    rate = click.option("--rate", "pcm_rate", type=click.IntRange(1), help="Its rate, in Hz.")
    kind = click.option(
        "--format",
        "pcm_format",
        metavar="s16le|mulaw|alaw|...",
        help="The format of audio that has no header.",
    )
    return kind(rate(command))


def audio_options(command: Any) -> Any:
    """Add the options that say how to read audio; the command gets `Recording`'s as `how`."""

    @wraps(command)
    def run(
        *, pcm_format: str | None, pcm_rate: int | None, channel: int | None, **others: Any
    ) -> Any:
        how = {"format": pcm_format, "sample_rate": pcm_rate, "channel": channel}
        return command(how={name: own for name, own in how.items() if own is not None}, **others)

    text = "Use this channel, counted from 0.  [default: all, mixed]"
    return pcm_options(click.option("--channel", type=click.IntRange(0), help=text)(run))


model_argument = click.argument("model", type=PATH)
keep_audio_option = click.option(
    "--keep-audio", is_flag=True, help="Keep the recordings in MODEL, for `tdsv upgrade`."
)
mic_option = click.option("--mic", is_flag=True, help="Record from the microphone.")
size_option = click.option(
    "--size",
    type=click.Choice(["default", "large"]),
    help="Which pretrained model; large needs the neural extra.  [default: the file's, or default]",
)
intervals_option = click.option(
    "--intervals", is_flag=True, help="Give each EER a 95% interval, by drawing speakers."
)
by_option = click.option(
    "--by",
    metavar="COLUMN",
    multiple=True,
    help="Also report each value of a column; may be repeated.",
)

PAPER_SYSTEMS = ("gmm-ubm", "ebd", "ebd-constrained", "hilam", "mporas")
system_option = click.option(
    "--system", type=click.Choice(["default", *PAPER_SYSTEMS]), default="default", show_default=True
)


def _parse_settings(
    context: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, Any]:
    settings = {}
    for name, equals, text in (pair.partition("=") for pair in pairs):
        if not (name and equals):
            raise click.BadParameter(f"{name + equals + text!r} is not NAME=VALUE.")
        try:
            value = ast.literal_eval(
                text.capitalize() if text.lower() in ("true", "false", "none") else text
            )
        except ValueError, SyntaxError:
            value = text
        settings[name.strip().replace("-", "_")] = value
    return settings


set_option = click.option(
    "--set",
    "settings",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_parse_settings,
    help="Set a parameter of the system, such as n_states=15; may be repeated.",
)


def make_verifier(
    system: str, features: str | None, settings: dict[str, Any], false_accept_rate: float
) -> Any:
    """Make the unfitted verifier that the options describe."""
    from sklearn_tdsv import PassphraseVerifier, make_engine

    if system == "default" and set(settings) <= {"sample_rate"}:
        return PassphraseVerifier(false_accept_rate, **settings)
    return PassphraseVerifier(false_accept_rate, engine=make_engine(system, features, **settings))
