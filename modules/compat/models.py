"""`modules.models`. The model lives in another process, so there is no object to hand back."""

from . import app


def load_model(model_name: str, loader: str | None = None) -> tuple[None, None]:
    app().switching.load(model_name, wait=True).outcome.result()
    return None, None


def unload_model(**_: object) -> None:
    app().switching.unload()
