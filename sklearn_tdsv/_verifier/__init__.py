"""`PassphraseVerifier`, its threshold and its file."""
