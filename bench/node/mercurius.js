import { mercuriusFederationPlugin } from "@mercuriusjs/federation";
import Fastify from "fastify";
import { context, resolvers, typeDefs } from "./fleet.js";

const app = Fastify();
await app.register(mercuriusFederationPlugin, { schema: typeDefs, resolvers, context, jit: 1 });
console.log(`${await app.listen({ host: "127.0.0.1", port: 0 })}/graphql`);
