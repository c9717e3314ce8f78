"""One adapter per upstream. Its spellings and units stop here."""
