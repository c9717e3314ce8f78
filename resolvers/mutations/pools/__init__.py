"""The pool mutations."""
