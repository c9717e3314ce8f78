// Connects the API's answers to the parts of the page.

import { ResponseError } from "./api.js";
import { showCapacity } from "./capacity.js";
import { closeDetails, openDetails, refreshDetails } from "./details.js";
import { byId, fill, h } from "./dom.js";
import { follow, Poll, pushed } from "./polling.js";
import { time } from "./format.js";
import { showFindings, showSources } from "./health.js";
import { applyChanges, clearMap, markDegraded, shadeBy } from "./map.js";
import { clearAnswer, offerModels } from "./placement.js";
import { askForToken, hasToken, whyRefused } from "./token.js";

// A browser opens six connections to a host, so the page holds one stream and asks for the rest.
const summaries = new Poll("Summary", { shortest: 1000, longest: 5000 });
const findings = new Poll("Findings", { shortest: 1000, longest: 10_000 });
// Within the default TTL: a polled source that nobody asks about grows stale without being at fault.
const sources = new Poll("Sources", { shortest: 2000, longest: 2000 });
const main = document.querySelector("main");
const chosenResource = () => byId("resource").querySelector(":checked").value;

let session, summary, liveUntil;

function connect() {
  session?.abort();
  if (document.hidden) return;
  session = new AbortController();
  const states = new Map();
  const streams = [
    [(signal) => pushed("Nodes", signal), showNodes],
    [(signal) => summaries.answers(signal), showSummary],
    [(signal) => sources.answers(signal), showSources],
    [(signal) => findings.answers(signal), showFindings],
  ];
  showConnection("Connecting");
  for (const [open, show] of streams) {
    const report = (error) => {
      states.set(show, error);
      const errors = [...states.values()].filter(Boolean);
      if (errors.length) showTrouble(errors.find((each) => each.needsToken) ?? errors[0]);
      else if (states.has(showNodes) && states.has(showSummary)) showLive();
    };
    follow(open, show, report, session.signal);
  }
}

function showNodes({ nodeChanges }) {
  applyChanges(nodeChanges);
  refreshDetails(nodeChanges);
  summaries.refreshSoon();
}

function showSummary(next) {
  const degraded = (each) => JSON.stringify(each?.byCluster?.degradedSources);
  if (summary && degraded(next) !== degraded(summary)) findings.refreshSoon();
  if (!summary && next.byModel?.groups.length === 0 && next.byCluster?.nodeCount) {
    byId("resource").querySelector("[value=cpu]").checked = true;
  }
  summary = next;
  main.hidden = false;
  showResource();
  markDegraded(summary.byCluster?.degradedSources ?? []);
  offerModels(summary.byModel?.groups.map((group) => group.gpuModel) ?? []);
}

function showResource() {
  showCapacity(summary, chosenResource());
  shadeBy(chosenResource());
}

function showLive() {
  liveUntil = Date.now();
  showConnection("Live");
}

function showTrouble(error) {
  if (error.needsToken) return lock(whyRefused(error.message));
  if (error instanceof ResponseError) {
    return showConnection("Refused", h("b", "The gateway refused a request. "), error.message);
  }
  const age = !main.hidden && liveUntil && `What you see is from ${time(liveUntil)}. `;
  const cause = h("span.quiet", error.message);
  showConnection("Offline", h("b", "No connection to the gateway. "), age, "Trying again. ", cause);
}

function lock(problem) {
  forgetFleet();
  const button = h("button", { "data-key": "token" }, "Enter a token");
  button.onclick = () => askForToken(startAfresh, problem);
  showConnection("Locked", h("b", problem), " ", button);
  button.onclick();
}

function showConnection(state, ...warning) {
  fill(byId("connection"), state);
  document.body.dataset.connection = state;
  fill(byId("trouble"), warning.length > 0 && h("p.warning", warning));
}

// Another token may not see what this one did.
function forgetFleet() {
  session?.abort();
  main.hidden = true;
  summary = liveUntil = undefined;
  closeDetails();
  clearMap();
  clearAnswer();
  for (const id of ["sources", "totals", "bars", "models", "matches"]) fill(byId(id));
  for (const id of ["map", "findings"]) fill(byId(id), h("p.quiet", "Loading…"));
}

function startAfresh() {
  forgetFleet();
  byId("token").textContent = hasToken() ? "Token ✓" : "Token";
  connect();
}

byId("token").onclick = () => askForToken(startAfresh);
byId("resource").onchange = showResource;
main.addEventListener("click", ({ target }) => {
  const link = target.closest("[data-node]");
  if (link) openDetails(link.dataset.node, link);
});
// A tab that nobody sees asks nothing of the gateway.
document.addEventListener("visibilitychange", connect);
startAfresh();
