"""One cluster's objects, kept in memory by list and watch."""
