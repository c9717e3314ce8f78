"""Limits on each request, so that one caller cannot slow the others down."""
