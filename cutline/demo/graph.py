"""The stage that draws the synthetic data."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from cutline.core.feature import Feature
from cutline.core.stage import GENERATED, Stage
from cutline.core.state import State
from cutline.demo.settings import DemoSettings

if TYPE_CHECKING:
    from cutline.features import Params  # noqa: F401


class Demo(Stage):
    """Generate the synthetic data."""

    settings: DemoSettings

    def run(self, state: State) -> None:
        from cutline.demo.generate import generate

        generate(self.settings, self.out)


class DemoData(Feature["Params"]):
    """The feature that adds the demo's stage when params.yaml has a `demo` section."""

    def stages(self) -> Iterator[Stage]:
        if self.params.demo:
            yield Demo(settings=self.params.demo, out=GENERATED)
