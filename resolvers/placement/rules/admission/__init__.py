"""What the API server does to a new pod, before any scheduler sees it."""
