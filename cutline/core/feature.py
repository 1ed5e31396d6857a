"""What a feature gives the workspace: its stages, its checks and its section of the report."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from cutline.core.settings import Settings
from cutline.core.stage import Stage

if TYPE_CHECKING:
    from cutline.core.results import Result

AllParams = TypeVar("AllParams")
Reference = tuple[str, str, str, str]  # an entry's key, its field, the section and entry named
Need = tuple[str, Sequence[str]]  # a set's key, and splits of which it must have one
# For each data set's key, all the groups of splits of which it must have one each.
Needs = Mapping[str, Sequence[Sequence[str]]]


@dataclass(frozen=True)
class Contents:
    """What a section supplies when the report is built."""

    values: dict[str, Any]  # for the template
    results: Sequence["Result"] = ()
    verdicts: Sequence[str] = ()  # which `cutline results` prints in place of those results
    synthetic: Sequence[str] = ()  # the names of made-up data


class Section(Settings):
    """A feature's part of the report. Every `In` in it is a dependency of the report's stage.

    Its template lies beside its module, and may define the macros `nav`, `results` and `details`.
    """

    KINDS: ClassVar[dict[str, type["Section"]]] = {}
    template: ClassVar[str]
    place: ClassVar[int]  # on the page, from 0 at the top to 100

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        Section.KINDS[cls.__name__] = cls

    def contents(self) -> Contents:
        raise NotImplementedError


class Feature(Generic[AllParams]):
    """A part of the pipeline, such as cleaning, which turns the params into stages."""

    def __init__(self, params: AllParams) -> None:
        self.params = params

    def references(self) -> Iterable[Reference]:
        """List where this feature's entries in params.yaml name other entries, which must exist."""
        return ()

    def stages(self) -> Iterable[Stage]:
        return ()

    def splits_needed(self) -> Iterable[Need]:
        """List the splits that this feature requires of the data sets that it reads."""
        return ()

    def check(self, needs: Needs) -> None:
        """Fail on what a quick look at the user's files already shows."""

    def section(self, stages: Sequence[Stage]) -> Section | None:
        """Return the feature's section of the report, given all stages of the graph."""
        return None


AnyStage = TypeVar("AnyStage", bound=Stage)


def of_kind(kind: type[AnyStage], stages: Iterable[Stage]) -> list[AnyStage]:
    return [stage for stage in stages if isinstance(stage, kind)]


def outputs_of(kind: type[Stage], stages: Iterable[Stage]) -> dict[str, Path]:
    """Map the entry name of each stage of a kind to its output."""
    return {stage.of[0]: stage.out for stage in of_kind(kind, stages)}
