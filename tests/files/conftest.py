import pytest

from tests.support.s3 import bucket  # noqa: F401


@pytest.fixture(params=["disk", "s3"])
def out(request, tmp_path):
    """An output folder of each kind, with a name that would be a pattern elsewhere."""
    root = tmp_path if request.param == "disk" else request.getfixturevalue("bucket").url
    return f"{root}/out [1]*"
