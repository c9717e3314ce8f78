"""Other people's CRDs, specs and traces, kept beside the repository in ../shared/data."""

from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
SHARED_DATA = REPOSITORY.parent / "shared" / "data"


def shared_data(name: str) -> Path:
    """The path of a file such as "specs/resourcepool-openapi.yaml". Skips the test without it."""
    path = SHARED_DATA / name
    if not path.exists():
        pytest.skip(f"needs {name} in ../shared/data, which is not part of this repository")
    return path
