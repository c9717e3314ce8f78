import yaml

from gateway.demo.kubernetes import KubernetesSimulator
from gateway.demo.objects import node
from tests.support.one_cluster import gateway_over, until_nodes_are

CORDON = 'mutation { nodeCordon(id: "node:test/a") { userErrors { message } } }'


async def test_calls_and_watches_continue_after_the_token_rotates(tmp_path):
    token_file, path = tmp_path / "token", tmp_path / "kubeconfig"
    async with KubernetesSimulator([node("a")], token="first") as server:
        config = yaml.safe_load(server.write_kubeconfig(path).read_text())
        config["users"][0]["user"] = {"tokenFile": str(token_file)}
        path.write_text(yaml.safe_dump(config))
        token_file.write_text("first")
        async with gateway_over({"kubeconfig": str(path)}, writes=True) as gateway:
            server.token = "second"
            token_file.write_text("second")
            assert await gateway.data(CORDON) == {"nodeCordon": {"userErrors": []}}
            assert server.get("nodes", "a")["spec"]["unschedulable"]

            server.token = "third"
            token_file.write_text("third")
            server.end_watches()
            server.put(node("b"))
            await until_nodes_are(gateway, ["a", "b"])
