"""What to load, and with which engine."""

from dataclasses import dataclass, replace

from ..core.machine import Build, Machine
from ..core.plan import Plan, Wish
from ..hardware.ladder import Lesson
from ..loaders import Loader


@dataclass(frozen=True)
class Recipe:
    loader: Loader
    wish: Wish

    def plan(self, machine: Machine, build: Build, lesson: Lesson | None = None) -> Plan:
        wish = replace(self.wish, caution=lesson.caution) if lesson else self.wish
        return self.loader.plan(machine, build, wish)
