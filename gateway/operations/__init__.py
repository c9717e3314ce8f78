"""From a GraphQL request to its encoded response, whatever the transport."""
