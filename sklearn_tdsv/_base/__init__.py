"""What every family shares: the utterance, `SpeakerModel`, validation, threads and storage."""
