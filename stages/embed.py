"""Encode a corpus's captions."""

from pathlib import Path

from cutline.artifacts.corpus import read_captions
from cutline.artifacts.embeddings import OF_CAPTIONS
from cutline.config.jobs import EmbedJob
from cutline.text.embedding import embed
from cutline.workspace.stage import planned


def main() -> None:
    with planned(EmbedJob, on_ranks=True) as plan:
        job = plan.job
        captions = read_captions(Path(job.texts))
        embed(captions.select(OF_CAPTIONS.names), captions["text"], job.settings, Path(job.out))


if __name__ == "__main__":
    main()
