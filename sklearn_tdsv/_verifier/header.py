"""All of a verifier but its people, as the bytes that a model file holds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sklearn_tdsv._base.container import from_container, to_container
from sklearn_tdsv._base.validation import check_stored_array
from sklearn_tdsv._scores.engine import Branch, Chain, Engine
from sklearn_tdsv._verifier.calibration import Calibration, Tail, check_calibration
from sklearn_tdsv._verifier.errors import ModelFileError, reading
from sklearn_tdsv._verifier.known_phrases import KnownPhrases
from sklearn_tdsv._verifier.serialization import UntrustedClassError, decode_value, encode
from sklearn_tdsv._verifier.system import System

FORMAT_VERSION = 2
_MAGIC = b"TDSVerif"


class Header(NamedTuple):
    """The bytes, and the background that the file's voiceprints must have."""

    data: bytes
    background: str


def _tails(calibration: Calibration | None) -> Any:
    return {name: list(tail) for name, tail in calibration.items()} if calibration else None


def _calibration(tails: Any) -> Calibration | None:
    return tails and check_calibration({name: Tail(*tail) for name, tail in tails.items()})


def write_header(parameters: dict[str, Any], system: System) -> Header:
    """Write a verifier's parameters and its system."""
    engine = system.engine
    tree = {
        "parameters": parameters,
        "background": system.background,
        "chains": [list(chain) for chain in engine.chains],
        "branches": [list(branch) for branch in engine.branches],
        "fusion": engine.fusion,
        "known_phrases": list(system.known_phrases),
        "base_calibration": _tails(system.base_calibration),
        "calibration": _tails(system.calibration),
        "false_rejects": system.false_rejects,
    }
    encoded = {name: encode(value) for name, value in tree.items()}
    return Header(to_container(_MAGIC, FORMAT_VERSION, encoded), system.background)


def read_header(data: bytes, path: Any, trusted: Sequence[Any]) -> tuple[dict[str, Any], System]:
    """Undo `write_header`."""
    with reading(path, "tdsv model file", ModelFileError):
        encoded = from_container(_MAGIC, FORMAT_VERSION, data)
        try:
            tree = {name: decode_value(value, trusted) for name, value in encoded.items()}
        except UntrustedClassError as error:
            raise ModelFileError(
                f"{path} needs code from outside this package: {', '.join(error.args)}. If you "
                "trust the file, name each in load(path, trusted=[...])."
            ) from None
        engine = Engine(
            [Chain(*own) for own in tree["chains"]],
            [Branch(*own) for own in tree["branches"]],
            tree["fusion"],
        )
        known = KnownPhrases(*tree["known_phrases"])
        check_stored_array(known.prototypes, len(known.bounds), None, None)
        check_stored_array(known.bounds, len(known.bounds), 2)
        base, calibration = (
            _calibration(tree[name]) for name in ("base_calibration", "calibration")
        )
        return tree["parameters"], System(
            engine, tree["background"], known, base, calibration, tree["false_rejects"]
        )
