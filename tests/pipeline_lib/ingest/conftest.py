import pytest

from tests.library import Library


@pytest.fixture
def library(tmp_path):
    return Library(tmp_path)
