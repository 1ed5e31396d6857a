"""Score retrieval between held-out pictures and their captions."""

from cutline.config.jobs import MatchJob
from cutline.encoders.hub import HubEmbedder
from cutline.evaluation.match import match
from cutline.inference.loading import open_embedder
from cutline.workspace.stage import planned


def main() -> None:
    with planned(MatchJob) as plan:
        job = plan.job
        match(
            job,
            HubEmbedder(job.reference.model) if job.reference else open_embedder(f"./{job.model}"),
        )


if __name__ == "__main__":
    main()
