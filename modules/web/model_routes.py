"""What the page asks about models: the one in use, the shelf, and downloads."""

from dataclasses import dataclass

from fastapi import APIRouter

from ..core.models import ModelFile
from ..core.progress import Progress, format_bytes
from ..library.shelf import BrokenModel
from ..services.app import Services
from ..services.downloads import STARTER_BLURB, STARTER_NAME
from ..services.loaded import LoadedModel


@dataclass(frozen=True)
class Named:
    name: str


@dataclass(frozen=True)
class Facts:
    engine: str
    device: str
    number_type: str
    window: int
    memory: str
    prompt_cache: str
    notes: tuple[str, ...]
    cautious: bool


@dataclass(frozen=True)
class Job:
    name: str
    progress: Progress
    problem: str | None


@dataclass(frozen=True)
class Status:
    name: str | None
    loading: Progress | None
    facts: Facts | None
    problem: str | None
    downloads: list[Job]


@dataclass(frozen=True)
class Row:
    name: str
    details: str
    broken: bool


@dataclass(frozen=True)
class Listing:
    folder: str
    models: list[Row]
    missing_engines: list[str]
    starter_name: str = STARTER_NAME
    starter_blurb: str = STARTER_BLURB


def model_routes(services: Services) -> APIRouter:
    routes = APIRouter()

    @routes.get("/status")
    def status() -> Status:
        # Downloads first: the starter begins to load before its download is struck off.
        jobs = [Job(job.name, job.progress, job.problem) for job in services.downloads.jobs()]
        now = services.models.status()
        facts = _facts(now.model) if now.model else None
        return Status(now.name, now.loading, facts, now.problem, jobs)

    @routes.get("/shelf")
    def shelf() -> Listing:
        reasons = (loader.why_missing() for loader in services.models.loaders)
        rows = [_row(entry) for entry in services.models.shelf.entries()]
        return Listing(str(services.models.shelf.folder), rows, list(filter(None, reasons)))

    @routes.post("/load")
    def load(model: Named) -> None:
        services.load(model.name)

    @routes.post("/load/afresh")
    def load_afresh(model: Named) -> None:
        services.load(model.name, afresh=True)

    @routes.post("/unload")
    def unload() -> None:
        services.models.unload()

    @routes.post("/downloads")
    def download(source: Named) -> None:
        services.downloads.start(source.name)

    @routes.post("/downloads/starter")
    def get_starter() -> None:
        services.get_starter()

    @routes.post("/downloads/dismiss")
    def dismiss(job: Named) -> None:
        services.downloads.dismiss(job.name)

    return routes


def _facts(model: LoadedModel) -> Facts:
    where = model.info.placement
    memory = f"{format_bytes(model.engine.resident_bytes())} RAM"
    if where.gpu_bytes:
        memory = f"{format_bytes(where.gpu_bytes)} GPU, {memory}"
    device = f"CPU, {where.threads} threads" if where.device == "CPU" else where.device
    caps = {"in RAM": model.plan.options.cache_ram, "on disk": model.plan.options.cache_disk}
    kept = " and ".join(f"{format_bytes(cap * 1e6)} {place}" for place, cap in caps.items() if cap)
    cache = f"Up to {kept}" if kept else "Off"
    window = model.info.window
    return Facts(
        model.loader, device, where.number_type, window, memory, cache, model.notes, model.cautious
    )


def _row(entry: ModelFile | BrokenModel) -> Row:
    if isinstance(entry, BrokenModel):
        return Row(entry.name, entry.problem, broken=True)
    kind = "GGUF" if entry.format == "gguf" else "Folder"
    details = (kind, entry.architecture, entry.number_type, format_bytes(entry.size_bytes))
    return Row(entry.name, " · ".join(filter(None, details)), broken=False)
