"""The types of queries and subscriptions, one module for each noun."""
