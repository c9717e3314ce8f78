"""The commands that print a table."""

import asyncio
import csv
import io
import json
import os
import pty
import socket
import subprocess
from pathlib import Path

import pytest
import yaml

from gateway.demo.faults import Frozen, Status
from gateway.demo.kubernetes import KubernetesSimulator
from gateway.demo.objects import condition, node, pod
from gateway.demo.queues import queued_workload
from tests.support.gateway import (
    COMMAND,
    ROOT,
    command_environment,
    running_gateway,
    write_settings,
)
from tests.support.saved_fleet import hami_node_annotations, hami_pod

SAVED = ["--from", "fleet.json"]
H100 = {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"}
FORMULA, ESCAPE = "=cmd|' /c calc'!A1", "[red]\x1b[2J"
FLEET = [
    node("a", gpus=8, labels=H100),
    node("b", gpus=8, labels=H100),
    node("shared", gpus=20, annotations=hami_node_annotations(2)),
    pod("train", namespace="vision", node="a", gpus=6, cpu=4, owner="Job/train"),
    pod("big", namespace="vision", gpus=30, labels={"team": "x"}),
    pod("bare", node="b", gpus=1, labels={"team": FORMULA}),
    hami_pod("notebook", (0, 20480, 25), node="shared"),
]


def save(name, objects):
    Path(name).write_text(json.dumps({"kind": "List", "items": objects}))


def job(gpus, replicas=1, **more):
    spec = pod("p", gpus=gpus)["spec"] | {"restartPolicy": "Never"} | more
    spec = {"parallelism": replicas, "template": {"spec": spec}}
    manifest = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j"}, "spec": spec}
    Path("job.yaml").write_text(yaml.safe_dump(manifest))
    return "job.yaml"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("fleet.json", FLEET)


def document(run, *arguments):
    status, out, _ = run(*arguments, "-o", "json")
    return status, json.loads(out)


def test_free_tells_whole_cards_from_shares(run):
    assert run("free", *SAVED) == (
        0,
        "CLUSTER  MODEL  FREE  SHARES  ON ONE NODE  USED  RESERVED  UNUSABLE  TOTAL\n"
        "default  A100      1    0.75            1  0.25         0         0      2\n"
        "default  H100      9       0            7     7         0         0     16\n",
        "",
    )


def test_what_is_unknown_or_uncounted_is_never_a_zero_and_is_said_below(run):
    save("fleet.json", [FLEET[0], node("odd", resources={"example.com/gpu-thing": 4})])
    _, out, _ = run("free", *SAVED)
    assert out.splitlines()[1].split() == ["default", "H100", *"??????", "8"]
    assert "Note: The GPUs of 1 node in default (model unknown) are not all counted" in out
    assert "Note: The pods or reservations of default are not known." in out
    assert document(run, "free", *SAVED)[1]["rows"][0]["freeWhole"] is None
    for command in (["pending"], ["usage"], ["why", "a/b"]):
        status, out, err = run(*command, *SAVED)
        assert (status, out) == (1, "")
        assert "the pods are not known, since the saved files hold no pods" in err
    assert run("findings", *SAVED)[1].endswith("pods or reservations of default are not known.\n")


def test_a_cluster_whose_pods_are_unknown_is_named_by_each_command(run, tmp_path):
    save("nodes.json", FLEET[:2])
    files = {"whole": "fleet.json", "bare": "nodes.json"}
    clusters = [{"name": name, "kubernetes": {"files": [path]}} for name, path in files.items()]
    settings = write_settings(tmp_path, {"clusters": clusters})
    for command in (["pending"], ["usage"], ["findings"], ["fit", "-f", job(8)]):
        notes = document(run, *command, "--config", settings)[1]["notes"]
        assert "The pods or reservations of bare are not known." in notes, command
    _, found = document(run, "usage", "-n", "other", "--config", settings)
    assert found["summary"] == "No such pod is on a node in what could be read."
    status, _, err = run("why", "other/p", "--config", settings)
    assert (status, "of bare are not known" in err) == (1, True)


def test_groups_that_might_help_for_one_reason_share_a_line(run):
    pool = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "spec": {"template": {"spec": {}}}}
    pool["status"] = {"conditions": [condition("Ready", True, "Ready")]}
    save("fleet.json", [*FLEET, *(pool | {"metadata": {"name": name}} for name in "xy")])
    details = document(run, "fit", "-f", job(8, replicas=9), *SAVED)[1]["details"]
    [line] = [each for each in details if "might help" in each]
    assert line.startswith("default: x, y might help. For each: ")


def test_the_readme_shows_what_the_commands_print(run, monkeypatch):
    monkeypatch.chdir(ROOT / "examples/small-cluster")
    session = (ROOT / "README.md").read_text().partition("```console")[2].partition("```")[0]
    _, free, fit = session.split("$ fleetgraph ")
    for shown in (free, fit):
        arguments, _, printed = shown.partition("\n")
        assert run(*arguments.split())[1] == printed.rstrip("\n") + "\n"


def test_pending_has_jobs_under_admission_checks_and_says_if_jobs_are_unknown(run):
    [note] = document(run, "pending", *SAVED)[1]["notes"]
    assert note.startswith("default/kueue is missing: workloads: ")
    checked = queued_workload("ml", "Job/j", "q", [(2, pod("p", gpus=4)["spec"])], admitted_by="a")
    checked["status"]["conditions"] = [condition("QuotaReserved", True, "QuotaReserved")]
    save("fleet.json", [*FLEET, checked])
    _, found = document(run, "pending", "-n", "ml", *SAVED)
    [row] = found["rows"]
    assert (row["name"], row["gpus"], found["notes"]) == ("Job/j", 8, [])
    assert "admission checks" in row["why"]


def test_usage_gives_the_currency_and_what_a_cost_leaves_out(run, tmp_path):
    settings = {
        "clusters": [{"name": "c", "kubernetes": {"files": ["fleet.json"]}}],
        "prices": {"currency": "EUR", "rules": [{"gpu_model": "H100", "gpu": 2}]},
    }
    _, out, _ = run("usage", "--config", write_settings(tmp_path, settings))
    *table, note = out.splitlines()
    assert [line.split()[-3:] for line in table] == [
        ["COST/H", "CURRENCY", "UNPRICED"],
        ["12", "EUR", "0"],
        ["2", "EUR", "1"],
    ]
    assert note.startswith("Note: Costs leave out 1 pod ")


def test_pending_and_why_give_the_cause(run):
    [row] = document(run, "pending", *SAVED)[1]["rows"]
    assert (row["name"], row["gpus"], row["cause"]) == ("big", 30, "CAPACITY")
    assert document(run, "pending", "-n", "default", *SAVED)[1]["rows"] == []
    status, out, _ = run("why", "vision/big", *SAVED)
    assert (status, out.splitlines()[0]) == (0, "vision/big in default is not running.")
    assert row["why"] in out
    assert run("why", "vision/train", *SAVED)[1].startswith("vision/train runs on a in default")


def test_usage_comes_largest_first_and_groups_as_asked(run):
    rows = document(run, "usage", *SAVED)[1]["rows"]
    assert [(each["namespace"], each["gpus"]) for each in rows] == [
        ("vision", 6),
        ("default", 1.25),
    ]
    first, *_ = document(run, "usage", "--by", "workload", "--by", "model", *SAVED)[1]["rows"]
    assert (first["workload"], first["gpuModel"], first["hourlyCost"]) == (
        "Job/train",
        "H100",
        None,
    )


def test_other_peoples_text_runs_neither_in_a_spreadsheet_nor_in_a_terminal(run):
    save("fleet.json", [*FLEET, pod("p", node="a", labels={"team": ESCAPE})])
    _, out, _ = run("usage", "--label", "team", "-o", "csv", *SAVED)
    values = {row["labelValue"] for row in csv.DictReader(io.StringIO(out))}
    assert values == {"", f"'{FORMULA}", "[red]\\x1b[2J"}
    assert "[red]\\x1b[2J" in run("usage", "--label", "team", *SAVED)[1]


def test_findings_come_with_the_most_gpus_first(run):
    save("fleet.json", [*FLEET, node("c", gpus=2, ready=False), node("d", gpus=4, ready=False)])
    _, found = document(run, "findings", *SAVED)
    assert (found["summary"], [each["gpus"] for each in found["rows"]]) == ("2 findings.", [4, 2])


@pytest.mark.parametrize(
    ("workload", "status", "words"),
    [
        ({"gpus": 7}, 0, "Job/j fits in default."),
        ({"gpus": 7, "replicas": 2}, 1, "default: "),
        (
            {"gpus": 1, "schedulerName": "volcano"},
            3,
            "Not checked in default: the scheduler volcano",
        ),
    ],
)
def test_fit_exits_with_its_answer(run, workload, status, words):
    found, out, _ = run("fit", "-f", job(**workload), *SAVED)
    assert found == status
    assert words in out


def test_fit_cannot_tell_beside_a_job_of_a_kind_that_it_does_not_know(run):
    workers = {"Worker": {"replicas": 64, "template": {"spec": pod("p", gpus=8)["spec"]}}}
    training = {"apiVersion": "kubeflow.org/v1", "kind": "TFJob", "metadata": {"name": "t"}}
    training["spec"] = {"tfReplicaSpecs": workers}
    Path("both.yaml").write_text(yaml.safe_dump_all([training, pod("tensorboard", cpu=1)]))
    status, out, _ = run("fit", "-f", "both.yaml", *SAVED)
    assert (status, "the pods of document 1, which is of an unknown kind" in out) == (3, True)


def test_fit_cannot_tell_without_pods_or_without_its_gateway(run):
    save("fleet.json", FLEET[:2])
    assert run("fit", "-f", job(1), *SAVED)[0] == 3
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        status, _, err = run("fit", "-f", job(1), "--server", url)
    assert (status, err.partition(url)[0]) == (3, "fleetgraph: no answer from ")


def test_fit_keeps_its_answer_when_nobody_reads_its_table():
    read, write = os.pipe()
    os.close(read)
    fit = [*COMMAND, "fit", "-f", job(1), *SAVED]
    status = subprocess.call(fit, stdout=write, env=command_environment())
    os.close(write)
    assert status == 0


async def test_a_token_that_a_proxy_refuses_is_bad_input():
    async with KubernetesSimulator([]) as proxy:
        proxy.fault = Status(403)
        status, _, err = await command("fit", "-f", job(1), "--server", proxy.url)
    assert (status, "HTTP 403; set FLEETGRAPH_TOKEN" in err) == (2, True)


def test_drain_says_that_it_is_a_preview(run):
    assert document(run, "drain", "a", *SAVED)[1]["safe"] is None
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "b"}}
    save("fleet.json", [*FLEET, budget | {"spec": {}}])
    status, found = document(run, "drain", "node/a", *SAVED)
    assert (status, found["safe"], found["gpusRemoved"]) == (0, True, 8)
    assert found["summary"].startswith("Preview only")
    assert [(each["fate"], each["movesTo"]) for each in found["rows"]] == [("MOVES", "b")]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["fit", "-f", "absent.yaml"], "cannot read absent.yaml"),
        (["fit", "-f", "other.json"], "not a known kind of workload"),
        (["free", "--cluster", "prd"], "the clusters are: default"),
        (["why", "vision/gone"], "no unfinished pod vision/gone"),
        (["drain", "a", "z"], "no node 'z'"),
        (["usage", "--label", "a=b"], "label"),
    ],
)
def test_bad_input_exits_with_2_and_one_line(run, arguments, words):
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}}
    Path("other.json").write_text(json.dumps(manifest))
    status, out, err = run(*arguments, *SAVED)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err


async def command(*arguments, stdin=b"", **variables):
    process = await asyncio.create_subprocess_exec(
        *COMMAND,
        *arguments,
        **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
        env=command_environment(variables),
    )
    out, err = await process.communicate(stdin)
    return process.returncode, out.decode(), err.decode()


async def test_a_running_gateway_is_asked_with_the_token_from_the_environment():
    token = "a-token-for-the-vision-team"
    grant = {"name": "v", "token": token, "role": "viewer", "namespaces": ["vision"]}
    clusters = [{"name": "c", "kubernetes": {"files": ["fleet.json"]}}]
    async with running_gateway({"clusters": clusters, "auth": {"tokens": [grant]}}) as gateway:
        fit = ["fit", "-f", "-", "-n", "vision", "--server", f"{gateway.url}/graphql"]
        manifest = Path(job(2)).read_bytes()  # noqa: ASYNC240
        status, out, _ = await command(*fit, stdin=manifest, FLEETGRAPH_TOKEN=token)
        assert (status, out.splitlines()[0]) == (0, "Job/j fits in c.")
        status, _, err = await command("free", "--server", gateway.url)
        assert (status, "FLEETGRAPH_TOKEN" in err) == (2, True)


async def test_a_slow_cluster_shows_progress_and_is_then_named_as_missing(tmp_path):
    async with KubernetesSimulator([node("x", gpus=8)]) as slow:
        slow.fault = Frozen()
        kubeconfig = str(slow.write_kubeconfig(tmp_path / "kubeconfig"))
        clusters = [
            {"name": "saved", "kubernetes": {"files": ["fleet.json"]}},
            {"name": "slow", "kubernetes": {"kubeconfig": kubeconfig}},
        ]
        path = write_settings(tmp_path, {"clusters": clusters, "mirror": {"list_timeout": 3}})
        status, out, err = await command("fit", "-f", job(9), "--config", path)
    assert status == 3
    assert "Reading slow: listing nodes" in err
    assert "Note: slow/kubernetes is missing" in out


def test_a_terminal_gets_a_table_that_fits_its_width():
    ours, theirs = pty.openpty()
    environment = command_environment({"COLUMNS": "70", "TERM": "xterm", "NO_COLOR": "1"})
    subprocess.run([*COMMAND, "pending", *SAVED], stdout=theirs, env=environment, check=True)
    os.close(theirs)
    lines = os.read(ours, 10_000).decode().splitlines()
    os.close(ours)
    rule = next(line for line in lines if line.startswith("─"))
    assert 60 < len(rule) <= 70
    assert len(lines) > 4


def test_standard_input_may_be_a_socket():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(Path(job(2)).read_bytes())
        ours.shutdown(socket.SHUT_WR)
        fit = [*COMMAND, "fit", "-f", "-", "-n", "vision", "--from", "fleet.json"]
        out = subprocess.check_output(fit, stdin=theirs, env=command_environment(), text=True)
    assert out.splitlines()[0] == "Job/j fits in default."


def test_closed_standard_input_is_named():
    free = ["sh", "-c", 'exec "$@" <&-', "sh", *COMMAND, "free", "--from", "-"]
    done = subprocess.run(free, env=command_environment(), capture_output=True, text=True)
    assert (done.returncode, "cannot read /dev/stdin" in done.stderr) == (2, True)
