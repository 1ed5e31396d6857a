import sys
import zipfile

import cutline
from tests.helpers import REPOSITORY, run


def test_a_wheel_makes_the_same_workspace_as_the_checkout(tmp_path):
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=REPOSITORY)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name.split("/")[0].split("-")[0] for name in wheel.namelist()} == {"cutline"}
        wheel.extractall(tmp_path / "site")
    code = "import cutline; cutline.init('from_wheel')"
    run(sys.executable, "-c", code, cwd=tmp_path, PYTHONPATH=str(tmp_path / "site"))
    assert (tmp_path / "from_wheel/.lib").resolve() == tmp_path / "site/cutline"

    cutline.init(tmp_path / "from_checkout")
    plans = [
        {path.name: path.read_text() for path in (tmp_path / name / "data/plan").iterdir()}
        for name in ("from_wheel", "from_checkout")
    ]
    assert plans[0] == plans[1] != {}
