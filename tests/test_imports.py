"""import-linter holds the order of packages. This holds that no modules import one another."""

from graphlib import TopologicalSorter

import grimp


def test_there_are_no_cycles_but_the_schemas_own_links():
    graph = grimp.build_graph("gateway", "schema", "resolvers", cache_dir=None)
    modules = graph.modules - {"schema.types.links"}
    imports = {name: graph.find_modules_directly_imported_by(name) for name in modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(graph.modules)
