// Starts the jobs subgraph, and Apollo Gateway over it and a running fleetgraph.
import { parseArgs } from "node:util";
import { ApolloServer } from "@apollo/server";
import { ApolloServerPluginInlineTraceDisabled } from "@apollo/server/plugin/disabled";
import { startStandaloneServer } from "@apollo/server/standalone";
import { jobsSchema } from "./jobs.js";
import { gatewayOver } from "./supergraph.js";

const options = {
  fleetgraph: { type: "string", default: "http://127.0.0.1:8000/graphql" },
  prefix: { type: "string", default: "" },
  subgraph: { type: "string", multiple: true, default: [] },
  port: { type: "string", default: "4000" },
};

async function serve(config, port) {
  const server = new ApolloServer({ ...config, includeStacktraceInErrorResponses: false });
  const { url } = await startStandaloneServer(server, {
    listen: { host: "127.0.0.1", port },
    context: async ({ req }) => ({ authorization: req.headers.authorization }),
  });
  return url;
}

function namedUrl(given) {
  const [, name, url] = given.match(/^([^=]+)=(.+)$/) ?? [];
  if (!name) throw new Error(`--subgraph takes NAME=URL, not ${given}`);
  return { name, url };
}

try {
  const { values: flags } = parseArgs({ options });
  const plugins = [ApolloServerPluginInlineTraceDisabled()];
  const gateway = await gatewayOver([
    { name: "fleetgraph", url: flags.fleetgraph, token: process.env.SCHEMA_TOKEN },
    { name: "jobs", url: await serve({ schema: jobsSchema(flags.prefix), plugins }, 0) },
    ...flags.subgraph.map(namedUrl),
  ]);
  console.log(`The supergraph is at ${await serve({ gateway }, Number(flags.port))}`);
} catch (error) {
  console.error(error.message);
  process.exit(1);
}
