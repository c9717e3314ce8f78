"""The running fleet, and one operation's view of it."""
