"""Gather the results, and write the HTML report."""

from cutline.config.jobs import ReportJob
from cutline.report.page import write_report
from cutline.workspace.stage import planned


def main() -> None:
    with planned(ReportJob) as plan:
        write_report(plan.job)


if __name__ == "__main__":
    main()
