"""Score an adapted model beside its base, on the test pictures."""

from cutline.adapt.compare import compare
from cutline.adapt.settings import CompareJob
from cutline.workspace.stage import planned


def main() -> None:
    with planned(CompareJob) as plan:
        compare(plan.job)


if __name__ == "__main__":
    main()
