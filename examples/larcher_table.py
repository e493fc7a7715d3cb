"""
Larcher's Table 2
=================

The error rates of Larcher, Bonastre and Mason (2013), for one protocol folder.
"""

from example_data import protocol_folder

from sklearn_tdsv.datasets import load_protocol
from sklearn_tdsv.evaluation import error_table, evaluate

protocol = load_protocol(protocol_folder(__doc__))
systems = {"GMM/UBM": "gmm-ubm", "EBD free": "ebd", "EBD constrained": "ebd-constrained"}
for features in ("larcher", "mfcc"):
    tables = [
        error_table(protocol.kinds, evaluate(protocol, name, features=features).scores)
        for name in systems.values()
    ]
    print(f"\nEER, {features} features".ljust(23) + "".join(f"{name:>17}" for name in systems))
    for name, kind in {
        "UNKNOWN": "impostor_unknown",
        "KNOWN": "impostor_known",
        "ALL": "all",
    }.items():
        print(f"{name:22}" + "".join(f"{table[kind]['eer']:17.2%}" for table in tables))
