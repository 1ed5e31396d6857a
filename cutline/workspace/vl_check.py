"""What `cutline check` can tell of regions, vision-language models and tasks, with no network."""

from collections.abc import Iterator, Sequence

from cutline.artifacts.task_sets import VCR, VQA
from cutline.config.params import Params
from cutline.config.vl_tasks import FinetuneTask, RetrievalTask, VcrTask, VqaTask
from cutline.errors import CutlineError
from cutline.sources.questions import table_of
from cutline.sources.region_files import has_classes
from cutline.sources.texts import passages
from cutline.workspace.paths import is_generated
from cutline.workspace.plan import blamed_on
from cutline.workspace.vl_graph import require_classes, task_set


def splits_needed(params: Params) -> Iterator[tuple[str, Sequence[str]]]:
    """A set's key, and splits of which it must have one."""
    for task in params.vl_tasks.values():
        key = ".".join(task_set(task, params))
        if isinstance(task, RetrievalTask):
            yield key, [task.score_on]
        elif not isinstance(task, FinetuneTask):
            yield key, ["val"]
        elif getattr(task, "split_by", None) != "pair":
            yield key, task.train_on
            unseen = [split for split in ("val", "test") if split not in task.train_on]
            yield key, [task.score_on] if task.score_on else unseen


def look_at_vl(params: Params) -> None:
    for name, text in params.texts.items():
        if not any(map(is_generated, text.source)):
            with blamed_on(f"texts.{name}"):
                next(passages(text))
    for name, task in params.tasks.items():
        if isinstance(task, VqaTask | VcrTask):
            with blamed_on(f"tasks.{name}.kind"):
                _require_kind(task, params)
    for name, regions in params.regions.items():
        if regions.detector:
            from cutline.models.detectors import check_detector  # this loads torch

            with blamed_on(f"regions.{name}.detector"):
                check_detector(regions.detector)
    for name, entry in params.vl.items():
        regions = params.regions[entry.regions]
        for corpus in entry.used_corpora if regions.kind == "imported" else ():
            with blamed_on(f"regions.{entry.regions}.files.{corpus}"):
                found = has_classes(regions.files[corpus])
            if not found:
                require_classes(name, entry, f"the files of {corpus} hold no soft_labels")
        if entry.bert_folder:
            from cutline.models.vl.bert import Checkpoint

            with blamed_on(f"vl.{name}.bert"):
                Checkpoint.open(entry.bert_folder).sizes(entry.layers, entry.width)


def _require_kind(task: VqaTask | VcrTask, params: Params) -> None:
    wanted = VQA if isinstance(task, VqaTask) else VCR
    for name in (task.questions, *getattr(task, "extra", ())):
        entry = params.questions[name]
        if not any(map(is_generated, entry.source)) and (found := table_of(entry)) != wanted:
            raise CutlineError(f"{task.kind} needs {wanted.holds}, and {name} holds {found.holds}")
