"""The methods of `PassphraseVerifier`, a file for each job."""
