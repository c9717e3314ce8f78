"""Where upstreams disagree, and where capacity is paid for but unusable: a module a subject."""
