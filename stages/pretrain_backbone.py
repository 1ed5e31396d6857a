"""Pretrain a backbone on a corpus's captions."""

from pathlib import Path

from cutline.artifacts.corpus import Corpus
from cutline.config.jobs import PretrainJob
from cutline.text.tokenizer import Tokenizer
from cutline.training.pretrain import pretrain
from cutline.training.session import State
from cutline.workspace.stage import STATE, planned


def main() -> None:
    with planned(PretrainJob, on_ranks=True) as plan:
        job = plan.job
        corpus = Corpus.read(Path(job.corpus), Path(job.captions))
        tokenizer = Tokenizer.read(Path(job.tokenizer)) if job.tokenizer else None
        state = State(STATE / plan.stage, plan.code)
        pairs = Path(job.pairs) if job.pairs else None
        out, curves = Path(job.out), Path(job.curves)
        pretrain(job.settings, corpus, tokenizer, state, out, curves, pairs, job.alignment)


if __name__ == "__main__":
    main()
