import re
from typing import get_args

from pydantic import BaseModel
from ruamel.yaml import YAML

from cutline.features import TASK_KINDS, Params
from cutline.workspace.params import resolve
from tests.helpers import REPOSITORY

DOCS = REPOSITORY / "docs"


def keys(model):
    for name, field in model.model_fields.items():
        yield name
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from keys(kind)


def test_every_setting_is_documented():
    words = set(re.findall(r"(?:`|## )(\w+)", (DOCS / "params.md").read_text("utf-8")))
    assert {key for model in (Params, *TASK_KINDS.values()) for key in keys(model)} <= words


def test_the_example_params_are_valid():
    (example,) = re.findall(r"(?s)```yaml\n(.*?)```", (DOCS / "own-data.md").read_text("utf-8"))
    assert resolve(YAML(typ="safe").load(example)).params.backbones["mine"].corpus == "archive"
