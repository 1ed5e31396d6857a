"""Pair each caption with its nearest on another picture."""

from pathlib import Path

from cutline import ranks
from cutline.artifacts import pairs
from cutline.artifacts.folder import write_artifact
from cutline.config.jobs import MineJob
from cutline.dynamics.mine import mine_pairs
from cutline.workspace.stage import planned


def main() -> None:
    with planned(MineJob, on_ranks=True) as plan:
        job = plan.job
        metric = Path(job.metric) if job.metric else None
        if not ranks.is_first():
            mine_pairs(Path(job.embeddings), metric, job.settings, Path(job.out))
            return
        with write_artifact(Path(job.out), pairs.KIND) as (folder, facts):
            facts |= mine_pairs(Path(job.embeddings), metric, job.settings, folder / pairs.FILE)
            facts["similarity"] = job.settings.similarity


if __name__ == "__main__":
    main()
