// Takes the first two responses of each subscription given, through graphql-ws and graphql-sse at
// once. Each connection fetches a token of its own.
import { createClient as createSseClient } from "graphql-sse";
import { createClient as createSocketClient } from "graphql-ws";
import WebSocket from "ws";

const [url, tokenUrl, ...queries] = process.argv.slice(2);
const headers = async () => ({ Authorization: `Bearer ${await (await fetch(tokenUrl)).text()}` });
const socket = createSocketClient({
  url: url.replace("http", "ws"),
  webSocketImpl: WebSocket,
  connectionParams: headers,
  retryWait: async () => {},
});
const sse = createSseClient({ url, headers });

async function firstTwo(client, query) {
  const responses = [];
  for await (const response of client.iterate({ query })) {
    if (responses.push(response) === 2) break;
  }
  return responses;
}

const follow = (client) => Promise.all(queries.map((query) => firstTwo(client, query)));
const [overSocket, overSse] = await Promise.all([follow(socket), follow(sse)]);
console.log(JSON.stringify({ socket: overSocket, sse: overSse }));
await socket.dispose();
sse.dispose();
