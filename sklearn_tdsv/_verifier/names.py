"""The names under which people are enrolled."""

import unicodedata
from typing import Any


def canonical_name(name: Any) -> str:
    """Give one spelling to names that differ only in how their accents were typed."""
    if isinstance(name, bytes | bytearray | memoryview):
        raise ValueError("Give a name or a Voiceprint, not bytes; see Voiceprint.from_bytes.")
    if (
        not isinstance(name, str)
        or not name.strip()
        or any(unicodedata.category(c) in ("Cc", "Cs") for c in name)
    ):
        raise ValueError(
            f"A name must be text that is not blank and has no control characters, "
            f"not {name!r:.80}."
        )
    return unicodedata.normalize("NFC", str(name))
