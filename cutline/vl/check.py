"""Validate regions, vision-language models and tasks for `cutline check`, without downloading."""

from typing import TYPE_CHECKING

from cutline.core.errors import CutlineError, blamed_on
from cutline.core.feature import Needs
from cutline.core.stage import is_generated
from cutline.corpus.graph import check_sources
from cutline.corpus.inputs import peek
from cutline.vl.readers.questions import question_records, table_of
from cutline.vl.readers.sequences import sequence_records
from cutline.vl.readers.texts import passages
from cutline.vl.regions.imported import has_classes
from cutline.vl.settings import require_classes
from cutline.vl.task_sets import VCR, VQA
from cutline.vl.tasks.kinds import VcrTask, VqaTask

if TYPE_CHECKING:
    from cutline.features import Params


def check_vl(params: "Params", needs: Needs) -> None:
    check_sources(
        "questions", params.questions, lambda e, n: peek(question_records(e), e, n), needs
    )
    check_sources(
        "sequences", params.sequences, lambda e, n: peek(sequence_records(e), e, n), needs
    )
    check_sources("texts", params.texts, lambda entry, _: next(passages(entry)), needs)
    for name, task in params.tasks.items():
        if isinstance(task, VqaTask | VcrTask):
            with blamed_on(f"tasks.{name}.kind"):
                _require_kind(task, params)
    for name, regions in params.regions.items():
        if regions.detector:
            from cutline.vl.regions.detectors import check_detector  # this loads torch

            with blamed_on(f"regions.{name}.detector"):
                check_detector(regions.detector)
        if regions.embedder_folder:
            from cutline.encoders.hub import read_config
            from cutline.vl.regions.patches import dual_encoder_path

            with blamed_on(f"regions.{name}.embedder"):
                read_config(dual_encoder_path(regions.embedder_folder))
    for name, entry in params.vl.items():
        regions = params.regions[entry.regions]
        for corpus in entry.used_corpora if regions.kind == "imported" else ():
            with blamed_on(f"regions.{entry.regions}.files.{corpus}"):
                with_classes = has_classes(regions.files[corpus])
            if not with_classes:
                require_classes(name, entry, f"the files of {corpus} hold no soft_labels")
        if entry.bert_folder:
            from cutline.vl.networks.bert import Checkpoint

            with blamed_on(f"vl.{name}.bert"):
                Checkpoint.open(entry.bert_folder).sizes(entry.layers, entry.width)


def _require_kind(task: VqaTask | VcrTask, params: "Params") -> None:
    wanted = VQA if isinstance(task, VqaTask) else VCR
    for name in (task.questions, *getattr(task, "extra", ())):
        entry = params.questions[name]
        if not is_generated(*entry.source) and (actual := table_of(entry)) != wanted:
            raise CutlineError(f"{task.kind} needs {wanted.holds}, and {name} holds {actual.holds}")
