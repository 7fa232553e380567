"""Fixtures for every test: a made-up user with an empty home, a project, and the real `hive` command."""

import pytest
from hypothesis import settings

from tests.support.user import User

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture
def user(tmp_path):
    """A user with no access to an engine. In tests/engine this fixture has one."""
    with User.create(tmp_path) as made:
        yield made
