"""GraphQL Code Generator, with the configuration that docs/clients.md gives."""

import re
import subprocess

from tests.support.live import shared_schema
from tests.support.node import use_packages_in
from tests.support.shared_data import REPOSITORY

OPERATIONS = """
query Roomy($cpu: Quantity, $labels: LabelSelector) {
  clusterNodes(filter: {minFreeCpu: $cpu, labels: $labels}) {
    items { createdAt capacity { total { memory } } }
  }
}
subscription Held { reservationChanges { reset changed { ttl } } }
"""
USAGE = """
import type { HeldSubscription, RoomyQuery, RoomyQueryVariables } from "./operations";
import type { NodeFilter, Resources } from "./types";

declare const roomy: RoomyQuery, held: HeldSubscription, resources: Resources;
const node = roomy.clusterNodes!.items[0];
export const bytes: number[] = [node.capacity.total.memory, resources.memory];
export const texts: (string | null)[] = [node.createdAt, held.reservationChanges.changed[0].ttl];
export const given: RoomyQueryVariables[] = [{ cpu: 2 }, { cpu: "500m", labels: "a=b" }];
export const filter: NodeFilter = { minFreeMemory: "1Gi" };
// Each of these would pass if its scalar were `any`.
// @ts-expect-error
export const notText: string = node.capacity.total.memory;
// @ts-expect-error
export const notNumber: number = node.createdAt;
// @ts-expect-error
export const notQuantity: RoomyQueryVariables = { cpu: true };
"""


def test_it_produces_typescript_that_compiles(tmp_path):
    manual = (REPOSITORY / "docs" / "clients.md").read_text("utf-8")
    (configuration,) = re.findall(r"```yaml\n(# codegen.yml\n.*?)```", manual, re.DOTALL)
    (tmp_path / "src").mkdir()
    files = {
        "codegen.yml": configuration,
        "schema.graphql": shared_schema().as_str(),
        "src/fleet.graphql": OPERATIONS,
        "src/usage.ts": USAGE,
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, "utf-8")
    node = use_packages_in(tmp_path)
    for tool, *flags in (["graphql-codegen"], ["tsc", "--strict", "--noEmit", "src/usage.ts"]):
        command = [node, f"node_modules/.bin/{tool}", *flags]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=150)
        assert done.returncode == 0, done.stdout + done.stderr
