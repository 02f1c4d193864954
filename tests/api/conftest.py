import pytest

from tests.api.clients import claude_for, openai_for
from tests.running import serving


@pytest.fixture
def api_url(services):
    with serving(services, page=False) as url:
        yield url


@pytest.fixture
def client(api_url):
    return openai_for(api_url)


@pytest.fixture
def claude(api_url):
    return claude_for(api_url)
