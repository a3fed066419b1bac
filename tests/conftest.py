from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of reference tools and models beside the checkout. Tests that need it skip where it is absent."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "tools").is_dir():
        pytest.skip("no ../shared")
    return folder
