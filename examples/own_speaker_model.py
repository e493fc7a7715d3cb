"""
A speaker model of your own
===========================

Two methods make a speaker model, which is evaluated and then deployed.
"""

import tempfile
from pathlib import Path

import numpy as np
from example_data import protocol_folder
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline

import sklearn_tdsv as tdsv
from sklearn_tdsv.evaluation import error_table, evaluate


class NearestFrames(tdsv.SpeakerModel):
    """How much nearer an attempt lies to a person's frames than to the background's codebook."""

    def __init__(self, n_codes=64):
        self.n_codes = n_codes

    def learn_background(self, data, speakers):
        """Cluster the frames of other people."""
        clusters = KMeans(self.n_codes, random_state=0).fit(np.concatenate(data)[::5])
        self.codebook_ = clusters.cluster_centers_

    def make_model(self, utterances):
        """Keep the frames of the takes."""
        return np.concatenate([own.frames for own in utterances if not own.free_speech])

    def compare(self, model, utterance):
        """Compare the mean distances to the nearest code and to the nearest enrolled frame."""
        to_all, to_own = (
            cdist(utterance.frames, own).min(axis=1) for own in (self.codebook_, model)
        )
        return np.log(to_all.mean() / (to_own.mean() + 1e-9))


if __name__ == "__main__":
    protocol = tdsv.datasets.load_protocol(protocol_folder(__doc__))
    engine = make_pipeline(tdsv.CepstralFeatures(), NearestFrames())
    errors = error_table(protocol.kinds, evaluate(protocol, engine).scores)
    print(f"EER against impostors who know the phrase: {errors['impostor_known']['eer']:.2%}")

    others = protocol.background
    verifier = tdsv.PassphraseVerifier(engine=engine)
    verifier.fit(others.audio, others.speakers, others.phrases)
    first = np.argmax(protocol.kinds == "target")
    verifier.enroll("alice", protocol.models[protocol.claims[first]])
    with tempfile.TemporaryDirectory() as folder:
        verifier.save(path := Path(folder, "voices.tdsv"))
        verifier = tdsv.PassphraseVerifier.load(path, trusted=[NearestFrames])
        print(verifier.verify("alice", protocol.tests[first]))
