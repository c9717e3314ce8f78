"""How fields, entities, mutations and subscriptions are declared."""
