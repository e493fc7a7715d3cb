"""Data sets, protocol folders and the list files of other toolkits."""

from sklearn_tdsv.datasets.boundaries import read_ctm, read_textgrid
from sklearn_tdsv.datasets.building import load_folder, make_protocol
from sklearn_tdsv.datasets.fsdd import fetch_fsdd
from sklearn_tdsv.datasets.kaldi import load_kaldi
from sklearn_tdsv.datasets.lists import (
    TrialList,
    read_enrollment_list,
    read_scores,
    read_trial_list,
    write_kaldi_scores,
)
from sklearn_tdsv.datasets.protocol import Protocol, load_protocol, load_recordings, load_trials
from sklearn_tdsv.datasets.sources import import_protocol
from sklearn_tdsv.datasets.synthetic import make_passphrases

__all__ = [
    "Protocol",
    "TrialList",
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
