"""Fixtures that every suite shares."""

import pytest
from hypothesis import settings

from tests import real_models

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def chat_folder():
    return real_models.folder(real_models.CHAT)


@pytest.fixture(scope="session")
def chat_gguf():
    return real_models.gguf(real_models.CHAT)
