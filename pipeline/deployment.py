"""Register the flow with a work pool, whose workers run it in this workspace."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

from prefect import Flow, get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectAlreadyExists
from prefect.workers.process import ProcessWorker

from cutline.core.errors import CutlineError
from cutline.core.telemetry import OPT_OUTS
from cutline.workspace.session import session


def deploy(pool: str, name: str | None, cron: str | None, parameters: dict[str, Any]) -> str:
    """Make the pool if there is none, and say how to use the deployment."""
    workspace = Path.cwd()
    name = name or workspace.name
    with session(parameters["targets"]):  # so that a mistake shows now, and not next week
        pass
    try:
        if cron:
            CronSchedule(cron=cron)
    except ValueError:
        raise CutlineError(f"--cron: '{cron}' is no schedule; give five fields") from None
    template = ProcessWorker.get_default_base_job_template()
    try:
        with get_client(sync_client=True) as client, suppress(ObjectAlreadyExists):
            client.create_work_pool(
                WorkPoolCreate(name=pool, type="process", base_job_template=template)
            )
        flow: Any = Flow.from_source(str(workspace), "pipeline/flow.py:reproduce")
        flow.deploy(
            name,
            work_pool_name=pool,
            cron=cron,
            parameters=parameters,
            concurrency_limit=1,
            # A worker imports Prefect before it loads the flow.
            job_variables={"working_dir": str(workspace), "env": OPT_OUTS},
            print_next_steps=False,
            ignore_warnings=True,
        )
    except ValueError as error:
        raise CutlineError(f"--deploy: {error}") from None
    return (
        f"Start a worker:  DO_NOT_TRACK=1 prefect worker start --pool {shlex.quote(pool)}\n"
        f"Run it now:      DO_NOT_TRACK=1 prefect deployment run {shlex.quote(f'cutline/{name}')}"
    )
