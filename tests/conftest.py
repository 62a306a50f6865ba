import os
import tempfile
from unittest import mock

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
os.environ.pop("MLFLOW_TRACKING_URI", None)
if "PYTEST_XDIST_WORKER" not in os.environ:  # The paths that tests use as their own are not noted in the real home.
    _STATE = tempfile.TemporaryDirectory(prefix="gr_runner-state-")
    os.environ["XDG_STATE_HOME"] = _STATE.name

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

import gr_runner  # noqa: E402

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    """One output root for the whole session, so that each model is trained once, also across xdist workers."""
    base = tmp_path_factory.getbasetemp()
    return (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared outputs é"


@pytest.fixture(scope="session")
def run(root):
    def run(*overrides, config_dir=None):
        return gr_runner.run([f"output_root={root}", "video.episodes=0", *overrides], config_dir)

    return run


@pytest.fixture(scope="session")
def default_run(run):
    """The default job as it ships."""
    return run("video.episodes=1")


@pytest.fixture(scope="session")
def smoke(run):
    return run("experiment=smoke", "observe.sensor_noise=0.1")


@pytest.fixture(scope="session")
def feints(run):
    from support import EXAMPLES, FEINT

    return run(*FEINT, config_dir=EXAMPLES)


@pytest.fixture(scope="session")
def lava(run):
    return run("env=minigrid_lava")


@pytest.fixture
def own_secrets():
    """Secrets stay in the process, in its environment variables and as words to mask. A test's own end with it."""
    from gr_runner.tools import secrets

    with mock.patch.dict(os.environ):
        yield
    secrets._known.clear()
    secrets._texts_before_revealing.clear()
