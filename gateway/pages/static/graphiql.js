import { needsToken, send, subscribe } from "./api.js";
import { examples, prefix } from "./documents.js";
import { byId } from "./dom.js";
import { askForToken, authorization, whyRefused } from "./token.js";

const { React, ReactDOM, GraphiQL, GraphiQLPluginExplorer } = globalThis;

if (React && ReactDOM && GraphiQL && GraphiQLPluginExplorer) {
  ReactDOM.createRoot(byId("graphiql")).render(React.createElement(editor()));
} else {
  byId("graphiql").replaceChildren(byId("not-loaded"));
  byId("not-loaded").hidden = false;
}

function editor() {
  const element = React.createElement;
  const explorer = GraphiQLPluginExplorer.explorerPlugin({ showAttribution: false });
  const settings = {
    plugins: [explorer],
    visiblePlugin: innerWidth >= 1000 ? explorer : undefined,
    defaultTabs: examples.map((query) => ({ query })),
    defaultQuery: "",
    defaultEditorToolsVisibility: false,
    // Gateways behind one host may have different schemas.
    storage: GraphiQL.createLocalStorage({ namespace: `fleetgraph${prefix}${location.pathname}` }),
  };
  return function Editor() {
    // GraphiQL reads the schema again when it is given a new fetcher.
    const [tokensGiven, onToken] = React.useReducer((count) => count + 1, 0);
    const fetcher = React.useMemo(() => fetcherFor(onToken), [tokensGiven]);
    const links = element(
      GraphiQL.Logo,
      null,
      element("a", { href: "./" }, "Overview"),
      element("button", { onClick: () => askForToken(onToken) }, "Token"),
    );
    return element(GraphiQL, { ...settings, fetcher }, links);
  };
}

function fetcherFor(onToken) {
  return (request, options) => {
    // A token in the Headers pane comes before the one from the dialog.
    const headers = new Headers(options?.headers);
    const hasOwn = headers.has("authorization");
    if (!hasOwn) Object.entries(authorization()).forEach((header) => headers.set(...header));
    const checked = (response) => {
      if (needsToken(response) && !hasOwn) {
        askForToken(onToken, whyRefused(response.errors[0].message));
      }
      return response;
    };
    if (!isSubscription(request)) return send(request, { headers }).then(checked);
    return observable((signal) => subscribe(request, { headers, signal }), checked);
  };
}

function isSubscription({ query, operationName }) {
  const { getOperationAST, parse } = GraphiQL.GraphQL;
  try {
    return getOperationAST(parse(query), operationName)?.operation === "subscription";
  } catch {
    return false; // The gateway will word the syntax error.
  }
}

// A generator alone would not notice the stop button until its next event.
function observable(start, map) {
  return {
    subscribe(observer) {
      const stop = new AbortController();
      (async () => {
        for await (const response of start(stop.signal)) observer.next(map(response));
        observer.complete();
      })().catch((error) => stop.signal.aborted || observer.error({ message: error.message }));
      return { unsubscribe: () => stop.abort() };
    },
  };
}
