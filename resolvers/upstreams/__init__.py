"""One adapter for each upstream, where its spellings and units stop."""
