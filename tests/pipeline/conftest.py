import pytest

import cutline
from tests.services import prefect_server


@pytest.fixture(scope="session")
def prefect(tmp_path_factory):
    cutline.init(workspace := tmp_path_factory.mktemp("server") / "w")
    with prefect_server(workspace) as server:
        yield server
