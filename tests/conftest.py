import gc
import os
import re

import docker
import pytest
from hypothesis import settings

from support.cli import Bench
from support.model_server import ModelServer

pytest.register_assert_rewrite("support.sandbox_contract")
settings.register_profile("quick", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"browser", "capture", "engine"} & set(item.fixturenames):
            item.add_marker("container")


def pytest_collection_finish():
    """As in a command, the collector need not go through all that was imported again and again."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def clean_environment(tmp_path_factory):
    """No provider settings of the developer's, and one cache that all workers share."""
    for name in list(os.environ):
        if re.search(r"_(API_KEY|BASE_URL|AUTH_TOKEN)$|^BENCHFLOW_|^BENCHREVIEW_DEBUG$", name):
            del os.environ[name]
    base = tmp_path_factory.getbasetemp()
    os.environ["BENCHREVIEW_CACHE"] = str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def engine():
    """The real engine. Without one, the tests that need it fail."""
    client = docker.from_env()
    yield client
    client.close()


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture
def model_server():
    """Call it with a script to get a running server."""
    servers = []

    def start(script):
        servers.append(ModelServer(script))
        return servers[-1]

    yield start
    for server in servers:
        server.close()
