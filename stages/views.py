"""Keep a frozen backbone's features for views of a corpus, for an adapter to train on."""

from cutline.config.jobs import ViewsJob
from cutline.training.session import State
from cutline.training.start import starting_backbone
from cutline.training.views import cache_views
from cutline.workspace.stage import STATE, planned


def main() -> None:
    with planned(ViewsJob, on_ranks=True) as plan:
        state = State(STATE / plan.stage, plan.code)
        cache_views(plan.job, starting_backbone(plan.job.network), state)


if __name__ == "__main__":
    main()
