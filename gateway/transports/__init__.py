"""The ways to reach /graphql: plain HTTP, server-sent events and WebSockets."""
