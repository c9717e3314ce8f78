"""The mutations, one module for each noun."""

from schema.mutations import bacalhau, node, node_group, pool, reservation

# In the order of the printed schema.
MUTATIONS: list[type] = [
    pool.Mutations,
    reservation.Mutations,
    node.Mutations,
    node_group.Mutations,
    bacalhau.Mutations,
]
