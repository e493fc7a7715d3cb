"""
Is one system better?
=====================

Two systems on the same trials, with confidence intervals and a paired test. It writes their DET
curves to compare_systems.png.
"""

import matplotlib.pyplot as plt
import numpy as np
from example_data import protocol_folder

from sklearn_tdsv import metrics, plots
from sklearn_tdsv.datasets import load_protocol
from sklearn_tdsv.evaluation import evaluate

protocol = load_protocol(protocol_folder(__doc__))
chosen = np.isin(protocol.kinds, ["target", "wrong_phrase"])
is_target, speakers = protocol.kinds[chosen] == "target", protocol.speakers[chosen]
scores = {
    name: evaluate(protocol, name, n_components=64).scores[chosen] for name in ("gmm-ubm", "hilam")
}

figure, ax = plt.subplots(layout="constrained")
for name, own in scores.items():
    print(
        "{}: EER {:.2%} ({:.2%} to {:.2%})".format(
            name, *metrics.confidence_interval(is_target, own, speakers)
        )
    )
    plots.TrialDetDisplay.from_predictions(is_target, own, name=name, ax=ax)
ax.set_title("The owner saying another phrase")
figure.savefig("compare_systems.png")

test = metrics.paired_test(is_target, *scores.values(), speakers)
print(f"The EER changes by {test.difference:+.2%}, with p = {test.p_value:.3f}.")
