from collections.abc import Iterator
from pathlib import Path

import pytest

from .program import Served, serving
from .systems import Systems, running


@pytest.fixture
def systems() -> Iterator[Systems]:
    with running() as systems:
        yield systems


@pytest.fixture
def served(systems: Systems, tmp_path: Path) -> Iterator[Served]:
    """Has the route `items` of erpsync.yaml, which is paused and has never run."""
    with serving(tmp_path, systems.url) as served:
        yield served
