from harness.config.catalog import GROUPS, Catalog, read_description


def test_packaged_files_have_descriptions():
    catalog = Catalog.discover()
    groups = (*GROUPS, "experiment")
    paths = [path for group in groups for path in catalog.list_options(group).values()]

    assert [path.name for path in paths if not read_description(path)] == []
