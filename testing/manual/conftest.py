import functools

import pytest
from pages import name_of
from reader import Reader


def pytest_addoption(parser):
    parser.addoption("--only", metavar="NEED", help="run just the blocks with this need, and fail without it")


def pytest_collection_modifyitems(config, items):
    if only := config.getoption("only"):
        blocks = [
            (item, item.callspec.params["block"]) for item in items if item.originalname == "test_block"
        ]
        items[:] = [item for item, block in blocks if only in block.needs or "always" in block.markers]


@pytest.fixture(scope="session")
def reader_of(tmp_path_factory):
    """The blocks of a page share a folder, and run in order."""
    return functools.cache(lambda page: Reader(page, tmp_path_factory.mktemp(name_of(page))))
