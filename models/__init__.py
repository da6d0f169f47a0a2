"""Arrays in, masks out."""

import os

# ONNX Runtime's wheels report to their maker unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
