"""Data sets, protocol folders and the list files of other toolkits."""

from sklearn_tdsv.datasets._boundaries import read_ctm, read_textgrid
from sklearn_tdsv.datasets._building import load_folder, make_protocol
from sklearn_tdsv.datasets._corpora import fetch_corpus, fetch_fsdd
from sklearn_tdsv.datasets._kaldi import load_kaldi
from sklearn_tdsv.datasets._lists import (
    TrialList,
    read_enrollment_list,
    read_scores,
    read_trial_list,
    write_kaldi_scores,
)
from sklearn_tdsv.datasets._protocol import Protocol, load_protocol, load_recordings, load_trials
from sklearn_tdsv.datasets._sources import import_protocol
from sklearn_tdsv.datasets._synthetic import make_passphrases

__all__ = [
    "Protocol",
    "TrialList",
    "fetch_corpus",
    "fetch_fsdd",
    "import_protocol",
    "load_folder",
    "load_kaldi",
    "load_protocol",
    "load_recordings",
    "load_trials",
    "make_passphrases",
    "make_protocol",
    "read_ctm",
    "read_enrollment_list",
    "read_scores",
    "read_textgrid",
    "read_trial_list",
    "write_kaldi_scores",
]
