"""Score cached features with a logistic probe."""

from pathlib import Path

from cutline.artifacts.corpus import LabelledSet
from cutline.artifacts.features import Features
from cutline.config.jobs import ProbeJob
from cutline.evaluation.probe import Splits, probe
from cutline.workspace.stage import planned


def main() -> None:
    with planned(ProbeJob) as plan:
        job = plan.job
        splits = Splits.of(LabelledSet.read(Path(job.labelled)), job.settings.score_on)
        features = Features.read(Path(job.features))
        scores = probe(splits, features, job.settings, job.model_name, job.task_name)
        scores.write(Path(job.out))


if __name__ == "__main__":
    main()
