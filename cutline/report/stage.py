"""The last stage, which gathers every feature's results and section."""

import json
from typing import Any

from pydantic import field_serializer, field_validator

from cutline.core.feature import Section
from cutline.core.stage import Stage, artifact
from cutline.core.state import State
from cutline.report.settings import ReportSettings

REPORT = artifact("report")


class Report(Stage):
    settings: ReportSettings
    sections: list[Section]

    def run(self, state: State) -> None:
        from cutline.report.page import write_report

        write_report(self.settings, self.sections, self.out)

    def parts(self) -> list[type]:
        """Return the classes whose code is hashed, so that a changed section reruns the report."""
        return [type(self), *map(type, self.sections)]

    @field_serializer("sections")
    def _by_kind(self, sections: list[Section]) -> dict[str, Any]:
        """Key the sections by class name, so that `_from_kinds` can rebuild each subclass."""
        return {type(section).__name__: section.model_dump() for section in sections}

    @field_validator("sections", mode="before")
    @classmethod
    def _from_kinds(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        return [
            Section.KINDS[k].model_validate_json(json.dumps(fields)) for k, fields in given.items()
        ]
