"""Caption the same few pictures with every captioning model."""

from pathlib import Path

from cutline.artifacts.exhibits import EXAMPLES
from cutline.config.jobs import ExamplesJob
from cutline.inference.examples import caption_examples
from cutline.workspace.stage import planned


def main() -> None:
    with planned(ExamplesJob) as plan:
        job = plan.job
        models, corpora, labelled = (
            {name: Path(path) for name, path in paths.items()}
            for paths in (job.models, job.corpora, job.labelled)
        )
        rows = caption_examples(models, corpora, labelled, job.count, job.beams)
        EXAMPLES.write(Path(job.out), rows)


if __name__ == "__main__":
    main()
