from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_folder():
    return Path(__file__).parents[1] / "data"


@pytest.fixture(scope="session")
def voiceprint(_enrolled):
    return _enrolled.get_voiceprint("bob")
