// A subgraph that refers to fleetgraph's nodes and pools by id, and adds `jobs` to the nodes.
import { buildSubgraphSchema } from "@apollo/subgraph";
import { GraphQLError, parse } from "graphql";

// On the nodes and pools of `fleetgraph demo`. The last one's node no longer exists.
const JOBS = [
  { id: "job:1", name: "pretrain", nodeId: "node:prod/h100-001", poolId: "pool:prod/1" },
  { id: "job:2", name: "distil", nodeId: "node:prod/h100-001", poolId: "pool:prod/1" },
  { id: "job:3", name: "evaluate", nodeId: "node:research/v100-001", poolId: "pool:research/1" },
  { id: "job:4", name: "old-sweep", nodeId: "node:prod/retired", poolId: "pool:prod/2" },
];

const typeDefs = (prefix) => /* GraphQL */ `
  extend schema
    @link(url: "https://specs.apollo.dev/federation/v2.7", import: ["@key", "@shareable"])

  type Query {
    jobs(first: Int! = 100, after: String): JobConnection
    node(id: ID!): Node
    nodes(ids: [ID!]!): [Node]!
  }

  interface Node {
    id: ID!
  }

  type Job implements Node @key(fields: "id") {
    id: ID!
    name: String!
    "Null if the node is gone, or the caller may not see its cluster."
    runsOn: ${prefix}ClusterNode
    pool: ${prefix}ResourcePool
  }

  type ${prefix}ClusterNode @key(fields: "id") {
    id: ID!
    jobs: [Job!]
  }

  type ${prefix}ResourcePool @key(fields: "id", resolvable: false) {
    id: ID!
  }

  type JobConnection {
    edges: [JobEdge!]!
    pageInfo: PageInfo!
  }

  type JobEdge {
    node: Job!
    cursor: String!
  }

  type PageInfo @shareable {
    hasNextPage: Boolean!
    hasPreviousPage: Boolean!
    startCursor: String
    endCursor: String
  }
`;

const findJob = (id) => JOBS.find((job) => job.id === id) ?? null;

function pageOfJobs(first, after) {
  const start = after ? JOBS.findIndex((job) => job.id === after) + 1 : 0;
  if (first < 0 || (after && start === 0)) {
    const problem = first < 0 ? "`first` cannot be negative." : "`after` is not a cursor.";
    throw new GraphQLError(problem, { extensions: { code: "BAD_USER_INPUT" } });
  }
  const edges = JOBS.slice(start, start + first).map((job) => ({ node: job, cursor: job.id }));
  const pageInfo = {
    hasNextPage: start + first < JOBS.length,
    hasPreviousPage: start > 0,
    startCursor: edges.at(0)?.cursor,
    endCursor: edges.at(-1)?.cursor,
  };
  return { edges, pageInfo };
}

const resolvers = (prefix) => ({
  Query: {
    jobs: (_, { first, after }) => pageOfJobs(first, after),
    node: (_, { id }) => findJob(id),
    nodes: (_, { ids }) => ids.map(findJob),
  },
  Node: { __resolveType: () => "Job" },
  Job: {
    __resolveReference: ({ id }) => findJob(id),
    runsOn: (job) => ({ id: job.nodeId }),
    pool: (job) => ({ id: job.poolId }),
  },
  [`${prefix}ClusterNode`]: {
    jobs: (node) => JOBS.filter((job) => job.nodeId === node.id),
  },
});

/** `prefix` is fleetgraph's federation.prefix. */
export const jobsSchema = (prefix) =>
  buildSubgraphSchema({ typeDefs: parse(typeDefs(prefix)), resolvers: resolvers(prefix) });
