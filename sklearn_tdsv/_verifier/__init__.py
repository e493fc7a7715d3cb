"""`PassphraseVerifier`: its engine, calibration and policy, its voiceprints and its file."""
