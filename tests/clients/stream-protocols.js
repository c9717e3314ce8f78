// Runs each operation given through the graphql-ws and graphql-sse clients, and prints the results.
import { createClient as createSseClient } from "graphql-sse";
import { createClient as createSocketClient } from "graphql-ws";
import WebSocket from "ws";

const [url, token, ...queries] = process.argv.slice(2);
const headers = { Authorization: `Bearer ${token}` };
const clients = {
  socket: createSocketClient({
    url: url.replace("http", "ws"),
    webSocketImpl: WebSocket,
    connectionParams: headers,
  }),
  sse: createSseClient({ url, headers }),
};

async function collect(client, query) {
  const results = [];
  try {
    for await (const result of client.iterate({ query })) results.push(result);
  } catch (errors) {
    results.push({ errors });
  }
  return results;
}

const output = {};
for (const [name, client] of Object.entries(clients)) {
  output[name] = await Promise.all(queries.map((query) => collect(client, query)));
  await client.dispose();
}
console.log(JSON.stringify(output));
