"""The names under which people are enrolled."""

import unicodedata
from typing import Any


def canonical_name(name: Any) -> str:
    """Give one spelling to names that differ only in how their accents were typed."""
    if (
        not isinstance(name, str)
        or not name.strip()
        or any(unicodedata.category(c) in ("Cc", "Cs") for c in name)
    ):
        raise ValueError(
            f"A name must be text that is not blank and has no control characters, not {name!r}."
        )
    return unicodedata.normalize("NFC", str(name))
