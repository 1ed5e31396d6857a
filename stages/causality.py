"""Learn the causality matrix W, and judge it on held-out events."""

from pathlib import Path

from cutline.artifacts.embeddings import OF_TEXTS, Embeddings
from cutline.artifacts.events import Events
from cutline.config.jobs import CausalityJob
from cutline.evaluation.causality import Names, learn_metric
from cutline.training.session import State
from cutline.workspace.stage import STATE, planned


def main() -> None:
    with planned(CausalityJob, on_ranks=True) as plan:
        job = plan.job
        events, vectors = (
            Events.read(Path(job.events)),
            Embeddings.read(Path(job.embeddings), OF_TEXTS),
        )
        names = Names(job.model_name, job.baseline_name, job.task_name)
        state = State(STATE / plan.stage, plan.code)
        learn_metric(events, vectors, job.settings, names, state, Path(job.out))


if __name__ == "__main__":
    main()
