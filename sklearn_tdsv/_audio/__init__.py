"""From a recording to spectra and cepstra, and where the speech is."""
