import os
import subprocess
import sys


def test_running_a_model_leaves_no_telemetry_identifier(tmp_path):
    code = (
        "from lesionscope.models.runtime import Network; from lesionscope.models.catalogue import find_model;"
        "Network(find_model('live', (780, 775)))"
    )
    environment = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    subprocess.run([sys.executable, "-c", code], env=environment | {"HOME": str(tmp_path)}, check=True)
    assert not list(tmp_path.iterdir())
