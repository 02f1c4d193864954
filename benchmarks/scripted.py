"""The app over the tests' scripted back end, which costs little and repeats itself exactly."""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from pathlib import Path

from modules.cli import serve
from modules.core.load_options import LoadOptions
from modules.core.paths import Paths
from modules.core.sampling import Sampling
from modules.services.app import Services

from .servers import Running, free_port, serving


@contextlib.contextmanager
def scripted_services(data: Path) -> Iterator[Services]:
    scripted = importlib.import_module("tests.scripted")
    with contextlib.closing(Services(Paths.locate(data), loaders=[scripted.LOADER])) as services:
        file = scripted.model_file(data, window=4096)
        services.models.load(file, LoadOptions()).outcome.result()
        yield services


def scripted_server(data: Path) -> contextlib.AbstractContextManager[Running]:
    port = free_port()
    return serving([sys.executable, "-m", __name__, str(data), str(port)], port)


if __name__ == "__main__":
    with scripted_services(Path(sys.argv[1])) as running:
        app = serve.build_app(running, Sampling())
        serve.Server(app, print, running.stop_work).run([serve.listen(int(sys.argv[2]))])
