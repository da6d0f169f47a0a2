"""What every command shares."""

import os

import numpy as np
from support import processes


def test_a_name_that_a_pipe_cannot_encode_is_escaped(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((8, 9)))
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONIOENCODING": "cp1252"}}  # as on Windows
    done = processes.run("reconstruct", "a.npy", "--pixel-mm", 0.1, "-o", "肝", **options)
    assert done.returncode == 0, done.stderr
    assert "Wrote \\u809d.npz" in done.stdout and (tmp_path / "肝.png").exists()
