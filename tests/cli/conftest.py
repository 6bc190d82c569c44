import pytest
from fixtures.orchard import orchard, run


@pytest.fixture(scope="session")
def trees(tmp_path_factory):
    """The orchard as a CSV file."""
    path = tmp_path_factory.mktemp("orchard") / "trees.csv"
    orchard().to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def model(trees):
    """A model of whether the trees bear."""
    path = trees.with_name("trees.mfit")
    assert run("fit", trees, "-p", 2, "-o", path).status == 0
    return path


@pytest.fixture
def write(tmp_path):
    def to_csv(frame, name="new.csv", **options):
        frame.to_csv(tmp_path / name, index=False, **options)
        return tmp_path / name

    return to_csv
