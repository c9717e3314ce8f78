// The panel that describes one node.

import { dataOf } from "./api.js";
import { barRow } from "./capacity.js";
import { byId, fill, fold, h } from "./dom.js";
import { run } from "./polling.js";
import { byName, bytes, count, UNKNOWN, words } from "./format.js";

const SHARING = { HAMI: "HAMi", TIME_SLICING: "time slicing" };
const ROWS = { gpu: "GPUs", cpu: "Cores", memory: "Memory" };

const panel = byId("node");
const body = byId("node-body");
let shown, opener, request, isOutdated;

export function openDetails(id, link) {
  opener?.classList.remove("opened");
  [shown, opener] = [id, link];
  opener.classList.add("opened");
  fill(body, h("p.quiet", "Loading…"));
  panel.show();
  panel.querySelector("button").focus();
  load();
}

export function closeDetails() {
  request?.abort();
  panel.close();
  fill(body);
  opener?.classList.remove("opened");
  opener?.focus();
  shown = opener = undefined;
}

export function refreshDetails({ reset, changed, removedIds }) {
  if (!shown) return;
  isOutdated ||= reset || removedIds.includes(shown) || changed.some(({ id }) => id === shown);
  // Starting afresh at each change, a busy node with a slow source would never be shown.
  if (isOutdated && !request) load();
}

async function load() {
  request?.abort();
  isOutdated = false;
  const { signal } = (request = new AbortController());
  try {
    const response = await run("Node", { id: shown }, signal);
    const [node, errors] = [dataOf(response).clusterNode, response.errors ?? []];
    const absence = errors[0]?.message ?? "This node no longer exists.";
    fill(body, node ? describe(node, errors) : h("p.problem", absence));
  } catch (error) {
    if (signal.aborted) return;
    fill(body, h("p.problem", `The node could not be read. ${error.message}`));
  }
  request = undefined;
  if (isOutdated) load();
}

function describe(node, errors) {
  const { gpu, capacity } = node;
  // Null with no error means that the cluster has no such source.
  const joined = (field, text) => {
    if (errors.some(({ path }) => path?.[1] === field)) return UNKNOWN;
    return node[field] && ([node[field]].flat().map(text).join(", ") || "none");
  };
  const facts = {
    Cluster: node.cluster.name,
    GPU:
      gpu &&
      [gpu.model ?? UNKNOWN, gpu.memoryPerCard && bytes(gpu.memoryPerCard)]
        .filter(Boolean)
        .join(", "),
    "Shared by": gpu && gpu.sharing !== "NONE" && (SHARING[gpu.sharing] ?? gpu.sharing),
    Zone: node.zone,
    "Instance type": node.instanceType,
    Address: node.ip,
    "Node group": joined("nodeGroup", (group) => group.name),
    Pools: joined("pools", (pool) => pool.name),
    Reservations: joined("reservations", ({ name, phase }) => `${name} (${words(phase)})`),
    Taints: joined(
      "taints",
      ({ key, value, effect }) => `${pair(key, value)} (${words(effect ?? UNKNOWN)})`,
    ),
    Pods: !node.pods && UNKNOWN,
  };
  const rows = Object.entries(ROWS)
    .filter(([resource]) => gpu || resource !== "gpu")
    .map(([resource, name]) => barRow(h("th", { scope: "row" }, name), capacity, resource));
  const head = h("thead", h("tr", h("td", { colspan: 2 }), h("th", { colspan: 2 }, "Free")));
  return [
    h("h2", node.name),
    h(
      "p",
      node.ready ? h("span.badge.good", "ready") : h("span.badge.bad", "not ready"),
      " ",
      !node.schedulable && h("span.badge.warn", "cordoned"),
    ),
    h("table.bars", head, h("tbody", rows)),
    h(
      "dl.facts",
      Object.entries(facts).map(([name, text]) => (text ? [h("dt", name), h("dd", text)] : null)),
    ),
    node.pods && fold("pods", count(node.pods.length, "pod"), podList(node.pods)),
    fold("labels", count(node.labels.length, "label"), labelList(node.labels)),
  ];
}

const pair = (key, value) => (value ? `${key}=${value}` : key);

function labelList(labels) {
  return h(
    "ul.lines",
    labels.map(({ key, value }) => h("li", h("code", pair(key, value)))),
  );
}

function podList(pods) {
  const order = (a, b) => b.requests.gpu - a.requests.gpu || byName(a.name, b.name);
  const line = ({ name, namespace, requests: { gpu, cpu } }) => {
    const asked = [gpu !== 0 && count(gpu, "GPU"), count(cpu, "core")].filter(Boolean).join(", ");
    return h("li", h("span", `${namespace}/${name}`), h("span.quiet.aside", asked));
  };
  return h("ul.lines", pods.toSorted(order).map(line));
}

panel.querySelector("button").onclick = closeDetails;
document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape" && panel.open && !document.querySelector(":modal")) closeDetails();
});
