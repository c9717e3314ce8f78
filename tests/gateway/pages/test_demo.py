"""Both pages on the demo fleet, which the tests share and so leave as it is."""

import re

import pytest
import pytest_asyncio
from playwright.async_api import expect
from starlette.routing import Mount

from gateway.demo import FleetSize
from gateway.pages import documents
from tests.support.demo import plain_upstreams
from tests.support.gateway import PATIENT, running_gateway
from tests.support.graphiql_page import run, until_the_explorer_shows
from tests.support.overview_page import (
    ask,
    cell,
    enter_token,
    link,
    model_card,
    paste,
    row,
    total,
    view_cell,
    visit,
)

pytestmark = pytest.mark.asyncio(loop_scope="module")

VISION = "token-of-the-vision-team"
JOB = """
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  parallelism: %d
  template:
    spec:
      nodeSelector: {node.kubernetes.io/instance-type: gpu-8x-h100}
      containers: [{name: main, image: x, resources: {limits: {nvidia.com/gpu: 8, cpu: 32}}}]
"""


# By tab: what its answer holds on the demo fleet.
EXAMPLES = {
    "WhatIsFree": lambda data: any(
        g["capacity"]["freeWholeGpus"] for g in data["capacity"]["groups"]
    ),
    "WhereItFits": lambda data: data["placement"]["options"][0]["scaleUp"][0]["nodesToAdd"] == 2,
    "Manifest": lambda data: data["workloadFit"]["fits"],
    "Waiting": lambda data: data["pods"]["items"][0]["diagnosis"]["blockers"],
    "Drain": lambda data: data["drainPreview"]["gpusRemoved"] == 8 and data["drainPreview"]["pods"],
    "Teams": lambda data: (
        data["clusterQuotas"]["items"][0]["limits"]
        and any(group["hourlyCost"] for group in data["usage"]["groups"])
        and data["capacity"]["cost"]
    ),
    "Findings": lambda data: "GPUS_STRANDED" in [f["kind"] for f in data["findings"]["items"]],
    "Joined": lambda data: (
        data["pools"]["items"][0]["nodes"]["items"][0]["nodeGroup"]["name"] == "a100"
    ),
    "Live": lambda data: data["nodeChanges"]["reset"] and data["nodeChanges"]["changed"],
    "DryRun": lambda data: (
        data["capacityReserve"]["placement"]["fits"] and data["capacityReserve"]["userErrors"] == []
    ),
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def upstreams():
    async with plain_upstreams() as simulated:
        yield simulated


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def demo(upstreams):
    token = {"name": "vision", "token": VISION, "role": "viewer", "namespaces": ["vision"]}
    auth = {"anonymous": "operator", "tokens": [token]}
    async with running_gateway(upstreams.settings | PATIENT | {"auth": auth}) as gateway:
        yield gateway


async def test_the_fleet_is_shown_and_nothing_broken_looks_healthy(page, demo):
    await visit(page, demo.url)
    await expect(total(page, "Nodes")).to_have_text("64 in 7 clusters")
    await expect(total(page, "Free GPUs")).to_have_text(re.compile(r"^≥ [\d.]+ of 300"))
    await expect(page.locator("#map button")).to_have_count(64)
    await expect(row(page, "H100")).to_contain_text("of 64")
    await expect(row(page, "prod")).to_contain_text("of 140")
    await expect(cell(page, "h100-002")).to_have_accessible_name("h100-002: 8 of 8 GPUs free")
    await expect(cell(page, "h100-006")).to_have_accessible_name("h100-006: not ready")
    await expect(cell(page, "a10g-003")).to_have_accessible_name("a10g-003: cordoned")
    await expect(page.locator("#trouble")).to_be_empty()

    # GPUs that cannot be counted are unknown, and do not hide those beside them.
    await expect(row(page, "GH200")).to_have_text("GH200unknown")
    uncounted = "gh200-001: free GPUs unknown. GPUs that are not counted"
    await expect(cell(page, "gh200-001")).to_have_accessible_name(uncounted)
    await expect(row(page, "research").locator(".free")).to_be_visible()

    await page.get_by_text("Stranded GPUs").click()
    await page.locator("#findings").get_by_role("link", name="h100-007").click()
    await expect(page.locator("#panel h2")).to_have_text("h100-007")
    await cell(page, "a100-005").click()
    await expect(page.locator("#panel")).to_contain_text("Poolslarge-models, fine-tuning")

    panel = page.locator("#panel")
    await expect(cell(page, "a100-002")).to_have_accessible_name(re.compile(r"\. Failed GPUs$"))
    await cell(page, "a100-002").click()
    await expect(panel).to_contain_text("a100-002 has 1 card that it does not offer.")
    await expect(panel).to_contain_text("Failed cardsGPU-")
    await cell(page, "h100-006").click()
    await expect(panel.get_by_text("container runtime is down")).to_be_visible()

    await expect(model_card(page, "A10G")).to_contain_text("edge-lima not reporting")
    lima = page.get_by_role("group", name="edge-lima")
    await expect(lima).to_contain_text("not reporting")
    await lima.get_by_role("button").first.click()
    await expect(panel).to_contain_text("edge-lima has not reported to its hub")
    await link(lima, "edge-lima").click()
    await expect(panel.get_by_text("the agent stopped posting cluster status")).to_be_visible()
    assert page.blocked == []


async def test_the_map_and_the_findings_are_usable_by_keyboard(page, demo):
    await visit(page, demo.url)
    press = page.keyboard.press
    await page.get_by_label("Find a node").focus()
    for key, name in [
        ("Tab", "prod/a10g-001"),
        ("ArrowRight", "prod/a10g-002"),
        ("ArrowDown", "prod/cpu-002"),
        ("ArrowUp", "prod/a10g-002"),
    ]:
        await press(key)
        await expect(page.locator(":focus")).to_have_attribute("data-node", f"node:{name}")
    await press("Enter")
    await expect(page.locator("#panel h2")).to_have_text("a10g-002")
    await press("Escape")
    await expect(page.locator("#panel")).to_be_hidden()
    await expect(page.locator(":focus")).to_have_attribute("data-node", "node:prod/a10g-002")
    await press("Tab")
    await expect(page.get_by_role("radio", name="GPUs")).to_be_focused()

    await ask(page, {"Find a node": "MI300X-00"})
    await expect(page.locator("#matches")).to_contain_text("3 nodes found.")
    await expect(page.locator("#panel h2")).to_have_text("mi300x-001")
    await press("Escape")

    for title, subject, kind in [
        ("GPUs held by failing pods", "llm/lora-sweep", "Pod"),
        ("Missing pool members", "speech", "Pool"),
        ("Idle reservations", "launch-day", "Reservation"),
        ("Instances that never joined", "l40s", "Node group"),
        ("Clusters that stopped reporting", "edge-lima", "Child cluster"),
    ]:
        findings = page.locator("#findings details", has_text=title)
        await findings.locator("summary").press("Enter")
        await findings.get_by_role("link", name=subject).press("Enter")
        await expect(page.locator("#panel .live > p").first).to_have_text(kind)
        await expect(page.locator("#panel .findings")).to_contain_text(title)
        await page.keyboard.press("Escape")
        await expect(findings.get_by_role("link", name=subject)).to_be_focused()


async def test_the_form_and_a_manifest_say_where_pods_fit_on_a_phone(page, demo):
    await page.set_viewport_size({"width": 320, "height": 640})
    await visit(page, demo.url)
    answer = page.locator("#answer")
    await ask(page, {"Pods": "2", "GPUs each": "8", "GPU model": "h100", "Cores each": "32"})
    await expect(answer).to_contain_text("It fits in prod.")
    await expect(answer.locator(".links a")).to_have_text(["h100-002", "h100-005"])
    await expect(page.locator("#map .suggested")).to_have_count(2)

    assert await page.evaluate("document.documentElement.scrollWidth") == 320
    await ask(page, {"Pods": "4"})
    await expect(answer).to_contain_text("It does not fit in any one cluster now.")
    for text in ("room for 2 of 4", "Not ready1 node", "Add 2 nodes to h100 110.00 USD/h"):
        await expect(answer).to_contain_text(text)
    await expect(page.locator("#map .suggested")).to_have_count(0)

    await ask(page, {"GPU model": "abacus"})
    await expect(answer).to_contain_text("No node matches.")
    await ask(page, {"GPUs each": "3000000000"})
    await expect(answer).to_contain_text(re.compile("There is no answer.*3000000000"))

    await page.get_by_text("Shares, taints and zones").click()
    await ask(page, {"Pods": "1", "GPUs each": "1", "Cores each": "", "GPU model": "MI300X"})
    await expect(answer).to_contain_text("It fits in research.")
    await ask(page, {"Tolerated taints": ""})
    await expect(answer).to_contain_text("Tainted amd.com/gpu3 nodes")
    await ask(page, {"GPU model": "L40S", "GiB of a GPU": "60.5"})
    await expect(answer).to_contain_text("Not enough nvidia.com/gpumem")
    await page.get_by_label("All pods in one zone").check()
    await ask(page, {"GiB of a GPU": "0.5"})
    await expect(answer).to_contain_text(re.compile(r"It fits in prod.*room for \d+ in us-east-1"))

    await paste(page, JOB % 2)
    await expect(answer).to_contain_text("Job/train fits in prod.")
    await expect(page.locator("#map .suggested")).to_have_count(2)
    await paste(page, JOB % 4)
    await expect(answer).to_contain_text("Job/train does not fit in any one cluster now.")
    await expect(answer).to_contain_text("Add 2 nodes to h100")
    await paste(page, "kind: [")
    await expect(answer).to_contain_text(re.compile("There is no answer.*YAML"))
    await paste(page, (JOB % 1).replace("nodeSelector", "schedulerName: other\n      nodeSelector"))
    await expect(answer).to_contain_text("might fit")
    await expect(answer.locator("details").first).to_contain_text("room for at most 2Not checked")
    await expect(answer.locator("details").first).not_to_contain_text("No node group can")

    for scheme, colour in {"light": "rgb(244, 245, 247)", "dark": "rgb(14, 17, 22)"}.items():
        await page.emulate_media(color_scheme=scheme)
        await expect(page.locator("body")).to_have_css("background-color", colour)


async def test_each_view_lists_its_subjects_and_opens_them(page, demo):
    await visit(page, f"{demo.url}/#/pools?open=pool:research/2")
    panel, tabs = page.locator("#panel"), page.locator("#views")
    await expect(panel).to_contain_text("Pool speech has missing members")
    await expect(view_cell(page, "speech", "Members")).to_have_text("2, 1 missing")
    await expect(view_cell(page, "large-models", "Free GPUs")).to_contain_text("of 24")

    await link(tabs, "Reservations").click()
    await expect(panel).to_be_hidden()
    await expect(view_cell(page, "big-run", "Node")).to_have_text("pinned to h100-001")
    await page.get_by_label("Find by name").fill("LAUNCH")
    await expect(page.locator("#view tbody tr")).to_have_count(1)
    await link(page, "launch-day").click()
    await expect(panel).to_contain_text("Ownersapp=launch-day")
    assert page.url.endswith("#/reservations?search=LAUNCH&open=reservation:prod/launch-day")

    await link(tabs, "Node groups").click()
    await expect(view_cell(page, "h100", "Price of a node")).to_have_text("55.00 USD/h")
    await link(page, "h200").click()
    await expect(panel).to_contain_text("sim://h200-new-1STOCKOUT")

    await link(tabs, "Waiting pods").click()
    waiting = page.locator("#view tr", has_text="vision/segmenter")
    await expect(waiting).to_contain_text("Volume claim street-images does not exist")
    await waiting.get_by_role("link").click()
    await expect(panel).to_contain_text("Why it is not runningVolume.")

    await link(tabs, "Teams").click()
    await expect(view_cell(page, "vision", "GPU quota")).to_contain_text("6 of 4, 2 borrowed")
    await expect(view_cell(page, "llm", "Queue")).to_have_text("2 waitingfor 28 GPUs")
    await expect(view_cell(page, "llm", "Cost")).to_have_text(re.compile(r"\d\.\d\d USD/h"))
    await expect(view_cell(page, "llm", "Idle GPUs")).to_have_text("4 GPUs")
    await expect(view_cell(page, "notebooks", "Idle GPUs")).to_have_text("unknown")
    await link(page, "llm").click()
    await expect(panel.locator("li", has_text="Job/long-context")).to_contain_text("1 ahead")

    await page.go_back()
    await page.go_back()
    await expect(page).to_have_title("Waiting pods · fleetgraph")
    await expect(panel).to_contain_text("Why it is not running")


async def test_a_team_sees_its_own(page, demo):
    await visit(page, f"{demo.url}/#/teams")
    await expect(link(page, "llm")).to_be_visible()
    await page.locator("#token").click()
    await enter_token(page, VISION)
    await expect(page.locator("#scope")).to_contain_text("quotas and reservations of vision.")
    await expect(page.locator("#view tbody th")).to_have_text(["vision"])
    await expect(view_cell(page, "vision", "Queue")).to_contain_text("1 waiting")

    await link(page, "Reservations").click()
    await expect(page.locator("#view-body")).to_have_text("None that you may see.")
    await page.goto(f"{demo.url}/#/teams?open=team:llm")
    await expect(page.locator("#panel .block p")).to_have_text(["None that you may see."] * 3)
    await page.keyboard.press("Escape")

    await link(page, "Overview").click()
    await page.get_by_role("button", name="Check").click()
    await expect(page.locator("#answer")).to_contain_text("It fits in")
    await paste(page, JOB % 1)
    await expect(page.locator("#answer")).to_contain_text("Job/train fits in prod.")
    await cell(page, "a100-001").click()
    await expect(page.locator("#panel")).to_contain_text("You see only the pods")
    await link(page, "Preview a drain").click()
    await expect(page.locator("#panel")).to_contain_text(re.compile(r"other namespaces\d+ pods"))
    assert "llm/" not in await page.content()


async def test_many_ways_to_scale_up_are_folded_and_a_silent_backend_is_unknown(page, stack):
    upstreams = await stack.enter_async_context(plain_upstreams(FleetSize(groups=40)))
    await upstreams.pools["prod"].stop()
    clusters = [each for each in upstreams.settings["clusters"] if each["name"] == "prod"]
    settings = PATIENT | {"clusters": clusters}
    gateway = await stack.enter_async_context(running_gateway(settings))
    await visit(page, gateway.url, "Connected")
    await ask(page, {"Pods": "200"})
    prod = page.locator("#answer .live > details", has_text="prod")
    await expect(prod.locator("li:visible", has_text=re.compile("^Add"))).to_have_count(3)
    await expect(prod).to_contain_text("more groups")

    await expect(page.locator("#sources")).to_contain_text("pool backend of prod is unavailable")
    await cell(page, "a100-005").click()
    await expect(page.locator("#panel")).to_contain_text("Node groupa100-1Poolsunknown")


async def test_every_example_runs_with_no_internet(page, demo, vendored):
    count = "{ reservations { totalCount } }"
    before = await demo.data(count)
    await page.goto(f"{demo.url}/graphql")
    await until_the_explorer_shows(page, "capacity")
    await page.locator('[data-field-name="zone"]').click()
    await expect(page.locator(".graphiql-query-editor")).to_contain_text("zone")
    await expect(page.locator(".graphiql-tab-button")).to_have_text(list(EXAMPLES))
    for tab in EXAMPLES:
        check_example(tab, await run(page, tab))
    await page.get_by_label("Open settings dialog").click()
    await expect(page.get_by_role("dialog")).to_be_visible()
    assert await demo.data(count) == before
    assert page.blocked == []


def check_example(tab, response):
    assert "errors" not in response, tab
    assert EXAMPLES[tab](response["data"]), response


async def test_both_pages_work_under_a_path_with_prefixed_names(page, upstreams, stack, vendored):
    settings = upstreams.settings | PATIENT | {"federation": {"prefix": "Fleet"}}
    gateway = await stack.enter_async_context(running_gateway(settings))
    for tab, text in zip(EXAMPLES, documents.examples("Fleet"), strict=True):
        if tab != "Live":
            check_example(tab, await gateway.query(text))
    routes = gateway.app.router.routes
    routes[:] = [Mount("/fleet", routes=list(routes))]
    outside = []
    await page.route(f"{gateway.url}/graphql", outside.append)

    await page.goto(f"{gateway.url}/fleet/graphql")
    await until_the_explorer_shows(page, "fleetCapacity")
    for tab in ("Findings", "Live"):
        check_example(tab, await run(page, tab))
    await link(page, "Overview").click()
    await expect(page).to_have_url(f"{gateway.url}/fleet/")
    await expect(page.locator("#findings")).to_contain_text("Stranded GPUs")
    await ask(page, {"GPUs each": "8", "GPU model": "H100", "Cores each": "32"})
    await page.locator("#answer").get_by_role("link", name="h100-002").click()
    await expect(page.locator("#panel h2")).to_have_text("h100-002")
    assert outside == []
