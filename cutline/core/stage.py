"""A stage of the graph, declared once: its fields, its needs and its work."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PlainSerializer

from cutline.core.errors import blamed_on
from cutline.core.settings import Settings
from cutline.core.state import State
from cutline.core.trial import Cost

GENERATED = Path("data/demo")  # sources that a stage makes, and so may not be there yet
PLANS = Path("data/plan")  # each stage's plan: the JSON file that holds its fields

Resource = Literal["network", "one core", "cores", "a GPU", "ranks"]
# The types of a stage's path fields: `In` for what it reads, and `Out` for what it writes.
In = Annotated[Path, Field(strict=False), PlainSerializer(Path.as_posix, return_type=str)]
Out = Annotated[In, "output"]
MaybeOut = Annotated[In | None, "output"]


def artifact(*names: str) -> Path:
    """Return an artifact's path, such as that of the entry `photos` of `corpora`."""
    return Path("data", *names)


def is_generated(*paths: str | Path) -> bool:
    return any(Path(path).is_relative_to(GENERATED) for path in paths)


def paths_in(value: object) -> Iterator[Path]:
    """Yield every `Path` in a value, however deep it lies in settings, dicts and lists."""
    if isinstance(value, Path):
        yield value
    elif isinstance(value, Settings | dict | list):
        for each in value if isinstance(value, list) else dict(value).values():
            yield from paths_in(each)


class Stage(Settings):
    """A step of the pipeline. It reruns when its fields, its inputs or its code change.

    A field of the type `Out` is an output to DVC. Every `In`, however deep it lies, is a
    dependency, as is every path of the user's in its settings. Its methods import what they need
    when they run, so that building the graph loads no torch.
    """

    KINDS: ClassVar[dict[str, type["Stage"]]] = {}
    kind: ClassVar[str]  # its class's name, in snake case
    needs: ClassVar[Resource] = "one core"
    trains: ClassVar[bool] = False  # `check` offers to keep its outputs through an upgrade
    has_metrics: ClassVar[bool] = False  # it writes metrics.json
    on_demand: ClassVar[bool] = False  # it is left out unless another stage reads its output
    crawls: ClassVar[bool] = False  # it adds to its last output, and `--refresh` runs it again
    samples: ClassVar[bool] = False  # its trial draws the sample that later trials run on

    of: list[str] = Field(default_factory=list)  # the entries that follow its kind in its name
    out: Out

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.kind = re.sub(r"(?<=.)(?=[A-Z])", "_", cls.__name__).lower()
        Stage.KINDS[cls.kind] = cls

    def run(self, state: State) -> None:
        raise NotImplementedError

    def trial(self, folder: Path) -> Cost:
        """Time its work on the `Sample` in the folder, for `check --time`. Most stages cannot."""
        raise NotImplementedError

    def recover(self, state: State) -> None:
        """Rebuild from its output what it keeps in `state`, which a clone lacks."""

    def user_files(self) -> list[Path]:
        """The user's files and folders that it reads."""
        return [Path(path) for _, path in self.paths()]

    def parts(self) -> list[type]:
        """List the classes from which the hash of the stage's code starts."""
        return [type(self)]

    @property
    def name(self) -> str:
        return "-".join([self.kind, *self.of])

    @property
    def key(self) -> str:
        """The name that an error about the stage's files starts with."""
        return self.name

    @property
    def plan(self) -> Path:
        return PLANS / f"{self.name}.json"

    @property
    def curves_folder(self) -> Path | None:
        """The stage's DVCLive folder, if it logs losses."""
        return None

    @property
    def outputs(self) -> list[Path]:
        fields = type(self).model_fields
        return [path for name, path in self if path and "output" in fields[name].metadata]

    @property
    def inputs(self) -> list[Path]:
        """The stage's dependencies: the artifacts that it reads, and then the user's files."""
        fields = type(self).model_fields
        made = paths_in([value for name, value in self if "output" not in fields[name].metadata])
        return list(dict.fromkeys([*made, *self._given]))

    @cached_property
    def _given(self) -> list[Path]:
        """The user's files, with all generated demo sources replaced by their one folder."""
        with blamed_on(self.key):
            return sorted({GENERATED if is_generated(path) else path for path in self.user_files()})


class ReadingStage(Stage):
    """A stage that reads one of the user's sources, and accounts for each of its rows."""

    section: ClassVar[str]  # of params.yaml
    holds: ClassVar[str]  # what the report calls its artifact

    synthetic: bool

    @property
    def key(self) -> str:
        return f"{self.section}.{self.of[0]}"


class ScoringStage(Stage):
    """A stage that scores one model on one task."""

    has_metrics = True

    model_name: str
    task_name: str
