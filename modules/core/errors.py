"""Errors meant for the user. Each message says what happened, why, and what to do next."""


class InglenookError(Exception):
    """A failure that the fronts show as it is, without a traceback."""

    http_status = 500


class InputError(InglenookError):
    """A value that the user gave cannot be used."""

    http_status = 400


class NotFoundError(InputError):
    """The named model, chat, message or preset does not exist."""

    http_status = 404


class PromptTooLongError(InputError):
    """The prompt leaves no room for a reply in the model's window."""


class TemplateError(InputError):
    """The model's chat template cannot render these messages."""


class ModelFileError(InputError):
    """A path is not a whole model that we can run."""


class NotAModelError(ModelFileError):
    """The path is sound, but holds something else: a projector, an adapter or an encoder, say."""

    def __init__(self, message: str, *, is_projector: bool = False) -> None:
        super().__init__(message)
        self.is_projector = is_projector


class NoModelError(InglenookError):
    """Text was asked for while no model is loaded."""

    http_status = 400


class ForbiddenError(InglenookError):
    """The key is good, but not for this."""

    http_status = 403


class TooLargeError(InputError):
    """A request's body is past its limit."""

    http_status = 413


class BusyError(InglenookError):
    """The queue is full."""

    http_status = 429


class ConflictError(InglenookError):
    """Another tab got there first."""

    http_status = 409


class LoadError(InglenookError):
    """An engine is missing, or could not load a model that looked whole."""


class EngineError(InglenookError):
    """The engine failed, or its process ended, while it held a model."""


class CrashError(LoadError, EngineError):
    """The engine's process died for a reason that other settings may avoid."""


class NoGpuError(CrashError):
    """The GPU could not be set up at all."""


class OutOfRamError(LoadError, EngineError):
    """The system refused memory, or killed the process for taking it."""


class OutOfGpuMemoryError(LoadError, EngineError):
    """A GPU refused memory."""


class DownloadError(InglenookError):
    """Something could not be fetched whole."""


class ConvertError(InglenookError):
    """A model folder could not be turned into a GGUF file."""


class StoreError(InglenookError):
    """Stored data could not be read or written."""


class CancelledError(InglenookError):
    """The user stopped a load or a download."""
