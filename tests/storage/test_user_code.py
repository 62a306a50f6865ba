import pytest

from gr_runner.storage.provenance.own_sources import own_sources


@pytest.mark.parametrize("place", ["module/site-packages", "debian/dist-packages", "project"])
def test_a_library_on_the_import_path_is_not_the_users_code(place, tmp_path, monkeypatch):
    for folder in (project := tmp_path / "project", libraries := tmp_path / place):
        folder.mkdir(parents=True, exist_ok=True)
        monkeypatch.syspath_prepend(folder)
    (project / "my_method.py").write_text("import big_library.parts, small_library")
    (libraries / "big_library").mkdir()
    files = ["big_library/__init__.py", "big_library/parts.py", "small_library.py"]
    for name in files:
        (libraries / name).touch()
    if libraries == project:  # As after `pip install --target .`
        (libraries / "big-1.0.dist-info").mkdir()
        (libraries / "big-1.0.dist-info/RECORD").write_text("".join(f"{name},sha256=0,0\n" for name in files))
    assert [source.name for source in own_sources(["my_method.Class"])] == ["my_method.py"]
