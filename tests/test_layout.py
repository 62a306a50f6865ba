"""What import-linter's layers leave unchecked: circles within a layer, and the size of folders."""

import collections
import graphlib

import grimp
from support import REPOSITORY


def test_no_modules_import_each_other_in_a_circle():
    """grimp counts imports inside functions too."""
    graph = grimp.build_graph("gr_runner", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert set(graphlib.TopologicalSorter(imports).static_order()) == graph.modules


def test_no_folder_has_more_than_twenty_modules():
    files = [*REPOSITORY.glob("gr_runner/**/*.py"), *REPOSITORY.glob("tests/**/*.py")]
    sizes = collections.Counter(file.parent for file in files)
    assert {folder: size for folder, size in sizes.items() if size > 20} == {}
