"""Score a backbone with a linear layer trained by SGD on augmented pictures."""

from pathlib import Path

from cutline import ranks
from cutline.artifacts.corpus import LabelledSet
from cutline.artifacts.features import Features
from cutline.config.jobs import SgdProbeJob
from cutline.evaluation.probe import Splits, probe
from cutline.evaluation.sgd_probe import sgd_predictions
from cutline.models.folder import ModelFolder
from cutline.training.session import State
from cutline.workspace.stage import STATE, planned


def main() -> None:
    with planned(SgdProbeJob, on_ranks=True) as plan:
        job, settings = plan.job, plan.job.settings
        model, state = ModelFolder.read(Path(job.model)), State(STATE / plan.stage, plan.code)
        splits = Splits.of(LabelledSet.read(Path(job.labelled)), settings.score_on)
        features = Features.read(Path(job.features))
        predicted = sgd_predictions(model, splits, features, settings.sgd, settings.seed, state)
        if ranks.is_first():
            scores = probe(splits, features, settings, job.model_name, job.task_name, predicted)
            scores.write(Path(job.out))


if __name__ == "__main__":
    main()
