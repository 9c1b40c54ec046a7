"""Rendering the generated data."""

from typing import TYPE_CHECKING

from vcap_lib.cache.stage import Stage
from vcap_lib.cache.store import Cache
from vcap_lib.data.demo import DemoSettings, render_demo

if TYPE_CHECKING:
    from vcap_lib.cache.builder import Builder


class DemoStage(Stage):
    name = "demo"
    label = "(generated videos and stills)"

    def __init__(self, cache: Cache, demo: DemoSettings) -> None:
        self.demo = demo
        super().__init__(cache, {"demo": demo})

    def make(self, builder: "Builder") -> None:
        render_demo(self.folder, self.demo)
