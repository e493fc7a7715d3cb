"""The names under which people, and their words, are enrolled."""

import unicodedata
from numbers import Integral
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


def canonical_word(word: Any) -> str:
    """Give one spelling to a word of a prompt; a whole number stands for its digits."""
    text = str(word) if isinstance(word, Integral) and not isinstance(word, bool) else word
    if not isinstance(text, str) or text.split() != [text] or not text.isprintable():
        raise ValueError(f"A word must be text with no spaces, not {word!r:.80}.")
    return unicodedata.normalize("NFC", str(text))
