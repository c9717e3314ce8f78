// Sends one query through Apollo Client's persisted-query link to each URL given, in turn,
// and prints the requests that each took.
import { createHash } from "node:crypto";
import { ApolloClient, HttpLink, InMemoryCache, gql } from "@apollo/client/core";
import { PersistedQueryLink } from "@apollo/client/link/persisted-queries";

const sha256 = (text) => createHash("sha256").update(text).digest("hex");
const query = gql`
  query Echo($text: String!) {
    echo(text: $text)
  }
`;

async function ask(uri) {
  const requests = [];
  const recordingFetch = (url, options) => {
    const body = options.body ? JSON.parse(options.body) : {};
    const hasText = "query" in body || new URL(url).searchParams.has("query");
    requests.push(`${options.method} ${hasText ? "text" : "hash"}`);
    return fetch(url, options);
  };
  const persisted = new PersistedQueryLink({ sha256, useGETForHashedQueries: true });
  const link = persisted.concat(new HttpLink({ uri, fetch: recordingFetch }));
  const client = new ApolloClient({ link, cache: new InMemoryCache() });
  const { data } = await client.query({ query, variables: { text: "算力 & +" } });
  return { data, requests };
}

const results = [];
for (const uri of process.argv.slice(2)) results.push(await ask(uri));
console.log(JSON.stringify(results));
