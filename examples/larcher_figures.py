"""
Larcher's Figures 5 to 7
========================

What the states and the sync points do to impostors who say another phrase, as in Larcher, Bonastre
and Mason (2013), and how many states outlive training. It writes larcher_figures.png.
"""

import matplotlib.pyplot as plt
import numpy as np
from example_data import protocol_folder

from sklearn_tdsv import plots
from sklearn_tdsv.datasets import load_protocol
from sklearn_tdsv.evaluation import evaluate

protocol = load_protocol(protocol_folder(__doc__))
systems = {"GMM/UBM": "gmm-ubm", "EBD free": "ebd", "EBD constrained": "ebd-constrained"}
results = {name: evaluate(protocol, system) for name, system in systems.items()}
is_client, is_impostor = protocol.kinds == "target", protocol.kinds == "impostor_unknown"

figure, axes = plt.subplots(2, 2, figsize=(10, 7.5), layout="constrained")
det, clients, impostors, differences = axes.flat
chosen = is_client | is_impostor
for name, result in results.items():
    plots.TrialDetDisplay.from_predictions(
        is_client[chosen], result.scores[chosen], name=name, ax=det
    )
det.set_title("Figure 5: impostors who do not know the phrase")

# The text-dependent score is that of the HMM layer alone.
free, constrained = (results[name].parts[:, 1] for name in ("EBD free", "EBD constrained"))
for ax, title, rows in (
    (clients, "6-A: clients", is_client),
    (impostors, "6-B: impostors", is_impostor),
):
    edges = np.histogram_bin_edges([free[rows], constrained[rows]], 40)
    for name, scores in (("free", free), ("constrained", constrained)):
        ax.hist(scores[rows], edges, histtype="step", label=name)
    ax.set(title=f"Figure {title}", xlabel="Text-dependent score", ylabel="Trials")
    ax.legend()

change = (constrained - free)[is_impostor]
differences.hist(change, 40)
differences.set(title="Figure 7: impostors", xlabel="Constrained score less free", ylabel="Trials")
figure.savefig("larcher_figures.png")

print(f"The constraint lowers {np.mean(change < 0):.0%} of the impostors' scores.")
for name in ("EBD free", "EBD constrained"):
    print(f"{name}: {results[name].model.n_states_.mean():.1f} of 20 states survive on average.")
