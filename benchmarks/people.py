"""Time the commands on a model file with ten people, and with many.

    python benchmarks/people.py [--people N]

Everybody has the same short enrollment, so that 100,000 people take 2.5 GB of the temporary folder.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import corpus, machine, print_table

# In a process of its own, since a child's peak memory starts from its parent's.
_FILL = """
import sys, sklearn_tdsv
path, n_people, *takes = sys.argv[1:]
verifier = sklearn_tdsv.PassphraseVerifier.pretrained()
voiceprint = verifier.make_voiceprint(takes)
for n in range(int(n_people)):
    verifier.enroll(f"person{n}", voiceprint)
verifier.save(path)
"""


def run(*arguments: object) -> tuple[float, float]:
    """Return a command's seconds and peak megabytes."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "sklearn_tdsv", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--people", type=int, default=100_000)
    sizes = (10, parser.parse_args().people)
    *takes, attempt = sorted(corpus("commands/audio/03401e93").glob("no_*.flac"))[:4]
    commands = {"verify": ["person5", attempt], "enroll": ["new", *takes], "remove": ["new"]}
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{size}.tdsv") for size in sizes]
        for path, size in zip(paths, sizes, strict=True):
            subprocess.run([sys.executable, "-c", _FILL, path, str(size), *takes], check=True)
        rounds = [
            [[run(name, path, *rest) for path in paths] for name, rest in commands.items()]
            for _ in range(5)
        ]
        print(f"{machine()}. The large file has {paths[1].stat().st_size / 1e9:.1f} GB.")
    rows = (
        [
            f"`tdsv {name}`",
            *("{:.2f} s, {:.0f} MB".format(*own) for own in (few, many)),
            "{:.2f}x, {:.2f}x".format(*many / few),
        ]
        for name, (few, many) in zip(commands, np.min(rounds, axis=0), strict=True)
    )
    print_table(["Command", *(f"{size:,} people" for size in sizes), "Ratio"], rows)
