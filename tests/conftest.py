import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def test_data():
    """Other people's clips and annotations, which are not ours to commit."""
    folder = os.environ.get("EVALTRACK_TEST_DATA")
    if not folder:
        pytest.skip("needs third-party data: set EVALTRACK_TEST_DATA (see docs/development.md)")
    return Path(folder).resolve()
