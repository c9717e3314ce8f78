"""What a well-behaved KubeBlocks Cloud gives, and the summary without one."""

import pytest

from gateway.demo.kubeblocks.bodies import Database
from gateway.demo.kubeblocks.digest import DigestGuard
from gateway.demo.kubeblocks.simulator import TOKEN
from gateway.demo.kubernetes import KubernetesSimulator

GIB = 2**30
SUMMARY = """reservationSummary {
  enabled schedulerName defaultSchedulerName schedulerOptions { name default }
  items {
    resourceClass nodeCount total { cpu memory } allocated { cpu memory } available { cpu memory }
  }
}"""
DATABASE_CLASS = {
    "resourceClass": "DATABASE",
    "nodeCount": 2,
    "total": {"cpu": 6, "memory": 6 * GIB},
    "allocated": {"cpu": 1.5, "memory": GIB},
    "available": {"cpu": 4.5, "memory": 5 * GIB},
}
SCHEDULING = "kubeblocks { databases { organization schedulerName reservationResourceClass } }"
BOTH_ORDERS = [
    {"organization": "lab", "schedulerName": None, "reservationResourceClass": None},
    {
        "organization": "shop",
        "schedulerName": "koord-scheduler",
        "reservationResourceClass": "DATABASE",
    },
]


async def test_nodes_and_reservations_are_joined_to_kubernetes(ask):
    cluster = await ask("""kubeblocks {
      name state koordinatorEnabled
      nodes {
        name ip status managed node { id }
        reservations {
          name resourceClass phase ttl allocateOnce preAllocation allocatePolicy
          requests { cpu memory } allocated { cpu } available { cpu } reservation { id phase }
        }
      }
    }""")
    a, b = cluster["kubeblocks"].pop("nodes")
    assert cluster["kubeblocks"] == {"name": "prod", "state": "READY", "koordinatorEnabled": True}
    assert a.pop("reservations") == [
        {
            "name": "orders",
            "resourceClass": "DATABASE",
            "phase": "AVAILABLE",
            "ttl": "48h0m0s",
            "allocateOnce": False,
            "preAllocation": False,
            "allocatePolicy": "RESTRICTED",
            "requests": {"cpu": 4, "memory": 4 * GIB},
            "allocated": {"cpu": 1.5},
            "available": {"cpu": 2.5},
            "reservation": {"id": "reservation:prod/orders", "phase": "AVAILABLE"},
        }
    ]
    joined = {"id": "node:prod/a"}
    assert a == {"name": "a", "ip": "10.0.0.1", "status": "Ready", "managed": True, "node": joined}
    expired = b["reservations"][0]
    assert b["status"] == "Unschedulable"
    assert (expired["phase"], expired["reservation"]["phase"]) == ("FAILED", "EXPIRED")
    assert expired["available"] == {"cpu": 0}


async def test_without_kubernetes_the_joins_are_null(ask):
    selection = "kubeblocks { nodes { node { id } reservations { reservation { id } } } }"
    cluster = await ask(selection, kubernetes=None)
    assert cluster["kubeblocks"]["nodes"][0] == {
        "node": None,
        "reservations": [{"reservation": None}],
    }


async def test_a_reservation_takes_its_class_from_kubeblocks(start):
    async with start(koordinator={"class_label": "example.com/unused"}) as gateway:
        data = await gateway.data("{ reservations { items { name resourceClass } } }")
    classes = {each["name"]: each["resourceClass"] for each in data["reservations"]["items"]}
    assert classes == {
        "expired": "BUSINESS",
        "orders": "DATABASE",
        "plain": None,
        "users": "DATABASE",
    }


async def test_the_summary_is_kubeblocks_own(ask):
    assert (await ask(SUMMARY))["reservationSummary"] == {
        "enabled": True,
        "schedulerName": "koord-scheduler",
        "defaultSchedulerName": "default-scheduler",
        "schedulerOptions": [
            {"name": "default-scheduler", "default": True},
            {"name": "koord-scheduler", "default": False},
        ],
        "items": [DATABASE_CLASS],
    }


async def test_without_kubeblocks_the_summary_is_computed(ask):
    cluster = await ask(SUMMARY, kubeblocks=None, koordinator={"scheduler_name": "ours"})
    summary = cluster["reservationSummary"]
    classed, unclassed = summary["items"]
    assert summary["schedulerOptions"] == [{"name": "ours", "default": False}]
    assert classed == DATABASE_CLASS
    assert (unclassed["resourceClass"], unclassed["total"]["cpu"]) == (None, 1)


async def test_without_kubeblocks_or_the_crd_it_is_not_enabled(ask, kubernetes):
    kubernetes.remove_crd("reservations")
    cluster = await ask(
        "kubeblocks { name } reservationSummary { enabled items { nodeCount } }", kubeblocks=None
    )
    assert cluster == {"kubeblocks": None, "reservationSummary": {"enabled": False, "items": []}}


@pytest.mark.parametrize("koordinator", [None, False], ids=["old server", "switched off"])
async def test_a_server_without_koordinator_is_not_enabled(ask, cloud, koordinator):
    cloud.koordinator = koordinator
    assert await ask("""
      kubeblocks {
        koordinatorEnabled nodes { reservations { name } } databases { schedulingPolicy }
      }
      reservationSummary { enabled items { nodeCount } }
    """) == {
        "kubeblocks": {
            "koordinatorEnabled": False,
            "nodes": [{"reservations": []}] * 2,
            "databases": [{"schedulingPolicy": "SoftAntiAffinity"}] * 2,
        },
        "reservationSummary": {"enabled": False, "items": []},
    }


async def test_a_wrong_environment_is_not_taken_for_an_old_server(start, cloud):
    async with start(kubeblocks=cloud.settings | {"environment": "prd"}) as gateway:
        response = await gateway.query('{ cluster(id: "prod") { reservationSummary { enabled } } }')
    assert response["data"] == {"cluster": {"reservationSummary": None}}
    assert "404" in response["errors"][0]["message"]


async def test_databases_of_one_name_keep_their_own_scheduling(ask):
    assert (await ask(SCHEDULING))["kubeblocks"]["databases"] == BOTH_ORDERS


async def test_an_organization_that_the_list_omits_is_looked_up(ask, cloud):
    def without_organizations(call, body):
        for item in body["items"] if call.endswith("databases") else ():
            del item["orgName"]

    cloud.rewrite = without_organizations
    assert (await ask(SCHEDULING))["kubeblocks"]["databases"] == BOTH_ORDERS


async def test_only_what_is_selected_is_fetched_and_only_once(start, cloud):
    async with start() as gateway:
        cloud.calls.clear()
        await gateway.data('{ cluster(id: "prod") { kubeblocks { databases { name } } } }')
        assert cloud.calls == {"databases": 1}
        for _ in range(2):
            await gateway.data(f'{{ cluster(id: "prod") {{ {SCHEDULING} }} }}')
        assert cloud.calls == {"databases": 1, "database": 2}


async def test_every_page_is_read_and_no_link_is_followed_elsewhere(ask, cloud):
    cloud.databases = [Database(f"db-{number}") for number in range(7)]
    async with KubernetesSimulator() as elsewhere:
        cloud.page_size, cloud.link_origin = 3, elsewhere.url
        cluster = await ask("kubeblocks { databases { name } }")
    assert cluster["kubeblocks"]["databases"] == [{"name": f"db-{n}"} for n in range(7)]
    assert cloud.calls["databases"] == 3
    assert not elsewhere.calls


@pytest.mark.parametrize("algorithm", ["MD5", "SHA-256"])
async def test_digest_signs_many_calls_and_outlives_its_nonce(start, cloud, algorithm):
    keys = cloud.settings
    cloud.digest = DigestGuard(keys["access_key"], keys["secret_key"], algorithm)
    cloud.databases = [Database(f"db {n}", "ü", scheduler_name=f"s{n}") for n in range(10)]
    async with start() as gateway:
        await gateway.data('{ cluster(id: "prod") { kubeblocks { databases { name } } } }')
        cloud.digest.expire_nonces()
        data = await gateway.data(f'{{ cluster(id: "prod") {{ {SCHEDULING} }} }}')
    databases = data["cluster"]["kubeblocks"]["databases"]
    assert [each["schedulerName"] for each in databases] == [f"s{n}" for n in range(10)]
    assert cloud.calls["challenge"] == 1


async def test_a_bearer_token_needs_no_challenge(ask, cloud):
    block = {"url": cloud.url, "environment": "prod", "token": f"{TOKEN}\n"}
    assert await ask("kubeblocks { state }", kubeblocks=block) == {"kubeblocks": {"state": "READY"}}
    assert cloud.calls == {"environment": 1}


@pytest.mark.parametrize(
    ("credentials", "problem"),
    [
        ({}, "give either access_key and secret_key, or token"),
        ({"token": ""}, "give either access_key and secret_key, or token"),
        ({"access_key": "a"}, "give access_key and secret_key together"),
        ({"access_key": "a", "secret_key": "b", "token": "c"}, "give either"),
        ({"token": "hüsh"}, "should be one line of ASCII text"),
    ],
)
async def test_unusable_credentials_are_refused_at_start(ask, cloud, credentials, problem):
    with pytest.raises(ValueError, match=problem):
        await ask("id", kubeblocks={"url": cloud.url, "environment": "prod", **credentials})
