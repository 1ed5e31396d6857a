"""Set DCS's neighbours beside those of caption similarity."""

from pathlib import Path

from cutline.artifacts.corpus import Corpus
from cutline.artifacts.exhibits import NEIGHBOURS, OVERLAP
from cutline.artifacts.folder import atomic_folder
from cutline.artifacts.metric import Metric
from cutline.config.jobs import NeighboursJob
from cutline.dynamics.neighbourhoods import compare
from cutline.workspace.stage import planned


def main() -> None:
    with planned(NeighboursJob) as plan:
        job = plan.job
        corpus, metric = (
            Corpus.read(Path(job.corpus), Path(job.captions)),
            Metric.read(Path(job.metric)),
        )
        overlap, examples = compare(corpus, Path(job.embeddings), metric, job.examples)
        with atomic_folder(Path(job.out)) as folder:
            OVERLAP.write(folder / OVERLAP.kind, overlap)
            NEIGHBOURS.write(folder / NEIGHBOURS.kind, examples)


if __name__ == "__main__":
    main()
