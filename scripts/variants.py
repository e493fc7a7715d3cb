"""Read the verifiers that leave_out.py and train_large.py train without one corpus."""

from pathlib import Path

from sklearn_tdsv import PassphraseVerifier
from sklearn_tdsv._base.container import from_container
from sklearn_tdsv._template import network

TRAINING_CORPORA = ("phone", "commands", "arabic")  # Each is left out in turn.
STAND_IN = "arabic"  # Its impostors score highest after those of `phone`, which set the thresholds.
SHIPPED_NETWORKS = dict(network.shipped_networks())


def load_variant(folder: Path | None, size: str, left_out: str) -> PassphraseVerifier:
    """Load a verifier, and make its networks those of this process; "" leaves out nothing.

    The size is "default", "large" or "unclustered", which is the large one with one regression.

    A model file lacks the network that tells speech from noise, and a new scorer takes all of them
    from the package.
    """
    networks = SHIPPED_NETWORKS
    if left_out:
        content = (folder / f"networks-without-{left_out}.bin").read_bytes()
        networks = from_container(network.MAGIC, 1, content)
    network.shipped_networks().update(networks)
    if not left_out and size != "unclustered":
        return PassphraseVerifier.pretrained(size=size)
    return PassphraseVerifier.load(folder / f"{size}-without-{left_out or 'nothing'}.tdsv")
