import pytest

pytest.register_assert_rewrite("harness")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def with_own_mpi_folder(tmp_path_factory, monkeypatch):
    """Two of Open MPI's launchers that start together race to make the one that they share."""
    for name in ["OMPI_MCA_orte_tmpdir_base", "PRTE_MCA_prte_tmpdir_base"]:
        monkeypatch.setenv(name, str(tmp_path_factory.getbasetemp()))
