"""Real flows, against a real Prefect server."""

import json
import shutil
import signal
import sqlite3
import sys
from contextlib import closing

import pytest
from ruamel.yaml import YAML

import cutline
from tests.harvest.test_stages import publish
from tests.helpers import edit_params, repro, rows, run, write
from tests.pipeline.flows import FLOW, PARAMS, flow, is_clean, make, outputs, processes_in, ran
from tests.server import Reply
from tests.services import background, until

TRAINING = "pretrain_backbone-a"


@pytest.fixture(scope="module")
def finished(scenes, prefect, tmp_path_factory):
    workspace = make(tmp_path_factory.mktemp("flow") / "a workspace", PARAMS, scenes / "raw")
    done = flow(workspace, prefect, "--jobs", "2", OMP_NUM_THREADS="1")
    assert done.stdout == "9 stages: 9 ran, 0 cached\n"
    return workspace, prefect.last_run()


@pytest.fixture
def workspace(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "copy", symlinks=True)


def test_the_artifacts_equal_those_of_dvc_repro(finished, scenes, tmp_path):
    cutline.check(other := make(tmp_path / "other", PARAMS, scenes / "raw"))
    run("dvc", "repro", cwd=other, OMP_NUM_THREADS="1")
    assert outputs(finished[0]) == outputs(other)
    assert is_clean(finished[0])


def test_the_server_has_the_graph_the_logs_and_the_figures(finished, prefect):
    workspace, first = finished
    tasks = prefect.tasks(first, 9)
    names = {task["id"]: name for name, task in tasks.items()}
    stages = YAML(typ="safe").load(workspace / "dvc.yaml")["stages"]
    makers = {out: name for name, stage in stages.items() for out in stage["outs"]}
    for name, stage in stages.items():
        needs = {by for out, by in makers.items() for dep in stage["deps"] if dep.startswith(out)}
        assert {
            names[each["id"]] for each in tasks[name]["task_inputs"].get("wait_for", [])
        } == needs

    logs = [log for log in prefect.of("logs", first) if log["task_run_id"] == tasks[TRAINING]["id"]]
    assert any(log["message"].startswith("step 6/6") for log in logs)
    shown = {names[each["task_run_id"]]: each["data"] for each in prefect.of("artifacts", first)}
    top1 = next(r.value for r in cutline.results(workspace) if r.metric == "top1")
    assert shown[TRAINING] == 100
    assert json.loads(shown["probe-a-t"])[0] == {"metric": "top1", "value": round(top1, 4)}
    assert json.loads(shown["report"])[0]["value"] == round(top1, 3)


def test_dvc_decides_what_runs_and_the_rest_shows_as_cached(workspace, prefect):
    edit_params(workspace, {"tasks": {"t": {"draws": 3}}})
    assert ran(flow(workspace, prefect, "probe-a-t")) == {"probe-a-t"}
    states = {n: t["state_name"] for n, t in prefect.tasks(prefect.last_run(), 8).items()}
    assert {n for n, state in states.items() if state != "Cached"} == {"plan", "probe-a-t"}
    edit_params(workspace, {"tasks": {"t": {"draws": 2}}})
    assert not ran(flow(workspace, prefect)) and is_clean(workspace)  # from the run cache
    assert "did you mean 'report'" in flow(workspace, prefect, "reprot", ok=False).stderr


def test_it_needs_no_server_but_names_one_that_is_missing(workspace):
    assert flow(workspace, None).stdout == "9 stages: 0 ran, 9 cached\n"
    assert not processes_in(workspace)
    with closing(sqlite3.connect(workspace / ".state/prefect/prefect.db")) as recorded:
        assert recorded.execute("select state_name from task_run").fetchall() == [("Cached",)] * 9
    done = flow(workspace, None, ok=False, PREFECT_API_URL="http://127.0.0.1:1/api")
    assert "PREFECT_API_URL: no server answers" in done.stderr


def test_a_failure_stops_its_dependants_and_nothing_else(workspace, prefect):
    write(workspace / "w.pth", "junk")
    changes = {"backbones": {"bad": {"weights": "w.pth"}}, "tasks": {"t": {"draws": 3}}}
    edit_params(workspace, changes)
    done = flow(workspace, prefect, "--jobs", "1", ok=False)
    assert ran(done) == {"load_backbone-bad", "probe-a-t"}
    assert "\nerror: load_backbone-bad: w.pth: " in done.stderr and "again in" not in done.stderr
    failed = prefect.last_run()
    assert failed["state_name"] == "Failed" and "w.pth" in failed["state"]["message"]
    states = {name: task["state_name"] for name, task in prefect.tasks(failed, 12).items()}
    assert states["load_backbone-bad"] == "Failed" and states["probe-a-t"] == "Completed"
    assert states["probe-bad-t"] == states["report"] == "NotReady"


def test_however_it_is_stopped_nothing_is_left_and_the_next_run_resumes(
    workspace, prefect, tmp_path
):
    edit_params(workspace, {"backbones": {"a": {"train": {"steps": 10**7}}}})  # it never ends first
    shutil.rmtree(workspace / ".state")

    def saved_at():
        files = workspace.glob(".state/*/run-*/checkpoint.safetensors")
        return max((file.stat().st_mtime for file in files), default=0)

    for how in (signal.SIGINT, "Cancelling", signal.SIGTERM, signal.SIGKILL):
        before, env = saved_at(), {"CUTLINE_CHECKPOINT_SECONDS": "0"}
        env |= {} if how == signal.SIGTERM else prefect.env  # or a temporary server, to be stopped
        with background(*FLOW, TRAINING, cwd=workspace, log=tmp_path / "log", **env) as process:
            until(lambda before=before: saved_at() > before)
            if how == "Cancelling":
                path = f"flow_runs/{prefect.last_run()['id']}/set_state"
                prefect.post(path, state={"type": "CANCELLING", "name": how})
            else:
                process.send_signal(how)
            assert process.wait(60)
            if how == signal.SIGKILL:
                until(lambda: not processes_in(workspace), 60)
            assert not processes_in(workspace)
        assert not any(json.loads((workspace / ".dvc/tmp/rwlock").read_bytes()).values())
        assert "Traceback" not in (tmp_path / "log").read_text()
        if how == "Cancelling":
            assert prefect.last_run()["state_name"] == "Cancelled"
    with background(*FLOW, TRAINING, cwd=workspace, log=tmp_path / "log", **prefect.env):
        until(lambda: "resuming from step" in (tmp_path / "log").read_text())
    until(lambda: not processes_in(workspace), 60)


def test_a_crawl_is_retried_and_a_worker_refreshes_it(site, prefect, tmp_path):
    publish(site, range(4))
    site.routes["/"] = [Reply(status=404), site.routes["/"]]
    params = {"sites": {"s": {"source": site.url}}, "corpora": {"c": {"site": "s"}}}
    workspace = make(tmp_path / "w", params)
    done = flow(workspace, prefect, "ingest-c", "--retry-seconds", "0")
    assert "trying again in 0 s (1 of 2)" in done.stderr

    publish(site, range(3, 7))
    assert not ran(flow(workspace, prefect, "ingest-c"))
    for folder in (".state", "data"):  # as in a clone, which has only the cache
        shutil.rmtree(workspace / folder)
    weekly = ("ingest-c", "--refresh", "--deploy", "lab", "--name", "weekly", "--cron")
    assert "is no schedule" in flow(workspace, prefect, *weekly, "Mondays", ok=False).stderr
    assert "worker start --pool lab" in flow(workspace, prefect, *weekly, "0 3 * * 1").stdout
    (deployment,) = prefect.post("deployments/filter")
    assert deployment["schedules"][0]["schedule"]["cron"] == "0 3 * * 1"
    wanted = prefect.post(f"deployments/{deployment['id']}/create_flow_run")
    worker = (sys.executable, "-m", "prefect", "worker", "start", "--pool", "lab", "--run-once")
    run(*worker, cwd=tmp_path, **prefect.env)
    (done,) = prefect.post("flow_runs/filter", flow_runs={"id": {"any_": [wanted["id"]]}})
    prefect.post(f"deployments/{deployment['id']}/pause_deployment")
    assert done["state_name"] == "Completed"
    assert len(rows(workspace / "data/corpora/c/captions.parquet")) == 7
    assert len(site.hits("/3.jpg")) == 1
    assert repro(workspace, "ingest-c") == set()
