"""Who may call the gateway, and from where."""
