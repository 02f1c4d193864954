import shutil
import venv

import pytest

from tests.setup.stand_ins import Checkout


@pytest.fixture(scope="session")
def plain_venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain") / ".venv"
    venv.create(folder, symlinks=True, with_pip=True)
    return folder


@pytest.fixture
def fresh(tmp_path):
    checkout = Checkout(tmp_path)
    yield checkout
    checkout.hold.unlink(missing_ok=True)


@pytest.fixture
def checkout(fresh, plain_venv):
    """With a .venv that set-up did not make, which also saves each test some seconds."""
    shutil.copytree(plain_venv, fresh.root / ".venv", symlinks=True)
    return fresh
