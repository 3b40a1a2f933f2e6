import pytest

from tests.support.redis_server import running_redis


@pytest.fixture
def redis_url():
    """A Redis of the test's own, with no workers."""
    with running_redis() as url:
        yield url
