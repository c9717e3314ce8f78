// Keeps operations running, and tries again when they fail.

import { ask, dataOf, subscribe } from "./api.js";
import { operations } from "./documents.js";
import { authorization } from "./token.js";

const LONGEST_RETRY_MS = 8000;
// A large fleet, or a busy gateway, is asked less often.
const WAIT_PER_REQUEST_TIME = 20;

/** Runs one operation of overview.graphql. */
export function run(operationName, variables, signal) {
  const request = { query: operations, operationName, variables };
  return ask(request, { headers: authorization(), signal });
}

/** The data of a subscription's events. */
export async function* pushed(operationName, signal) {
  const request = { query: operations, operationName };
  for await (const response of subscribe(request, { headers: authorization(), signal })) {
    yield dataOf(response);
  }
  throw new Error("The gateway ended the subscription.");
}

/** A query repeated every `longest` ms, or as soon as `shortest` after `refreshSoon()`. */
export class Poll {
  #refresh = new AbortController();

  constructor(operationName, { shortest, longest }) {
    Object.assign(this, { operationName, shortest, longest });
  }

  refreshSoon() {
    this.#refresh.abort();
  }

  async *answers(signal) {
    while (!signal.aborted) {
      this.#refresh = new AbortController();
      const started = performance.now();
      const response = await run(this.operationName, null, signal);
      yield { ...dataOf(response), errors: response.errors };
      const took = performance.now() - started;
      const wait = Math.min(Math.max(this.shortest, took * WAIT_PER_REQUEST_TIME), this.longest);
      await pause(wait, signal);
      await pause(this.longest - wait, AbortSignal.any([signal, this.#refresh.signal]));
    }
  }
}

/** Shows what `open` yields until the signal aborts. `report` is given each error, or null. */
export async function follow(open, show, report, signal) {
  for (let failures = 0; !signal.aborted; failures++) {
    try {
      for await (const data of open(signal)) {
        if (signal.aborted) return;
        show(data);
        report(null);
        failures = 0;
      }
    } catch (error) {
      if (!signal.aborted) report(error);
    }
    // At random, so that the viewers of a restarted gateway do not all return at once.
    await pause(
      Math.min(500 * 2 ** failures, LONGEST_RETRY_MS) * (0.5 + Math.random() / 2),
      signal,
    );
  }
}

function pause(ms, signal) {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, signal.aborted ? 0 : ms);
    signal.addEventListener("abort", end);
  });
}
