import pytest

from tests.support.engine import Engine
from tests.support.internet import Internet
from tests.support.model_api import ModelApi


@pytest.fixture(scope="session")
def engine(tmp_path_factory):
    """The store with the four real agent images. Tests share it, so none may retag or prune there."""
    made = Engine("real")
    made.ensure_real_images(tmp_path_factory.mktemp("build"))
    return made


@pytest.fixture(scope="session")
def service_url(engine):
    with engine.service() as url:
        yield url


@pytest.fixture
def user(user, engine):
    return engine.admit(user)


@pytest.fixture(params=["local", "remote"])
def both_engines(request, user):
    """Runs a test on the local engine, and again through `podman --url`."""
    if request.param == "remote":
        user.env["CONTAINER_HOST"] = request.getfixturevalue("service_url")
    return request.param


@pytest.fixture
def api():
    with ModelApi() as server:
        yield server


@pytest.fixture
def internet(user):
    with Internet(user) as server:
        yield server
