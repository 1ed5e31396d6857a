"""Read pictures with questions."""

from pathlib import Path

from cutline.config.vl_jobs import QuestionsJob
from cutline.sources.questions import ingest_questions
from cutline.workspace.stage import planned


def main() -> None:
    with planned(QuestionsJob) as plan:
        ingest_questions(plan.job.settings, Path(plan.job.out), synthetic=plan.job.synthetic)


if __name__ == "__main__":
    main()
