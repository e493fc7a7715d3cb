"""What is done with scores: trials, normalisation and fusion."""
