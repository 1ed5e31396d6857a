"""Learn a vocabulary from a corpus's train captions."""

from pathlib import Path

from cutline.artifacts.corpus import Corpus
from cutline.config.jobs import TokenizeJob
from cutline.text.tokenizer import train_tokenizer
from cutline.workspace.stage import planned


def main() -> None:
    with planned(TokenizeJob) as plan:
        job = plan.job
        corpus = Corpus.read(Path(job.corpus), Path(job.captions))
        train_tokenizer(corpus, job.vocab_size, Path(job.out))


if __name__ == "__main__":
    main()
