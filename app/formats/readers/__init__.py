"""Other people's files: open one, make its images, and map its lesions.

A new kind of input is a function that returns a `Source`, and a branch in `opening._open` that calls it.
"""

from .opening import open_file
from .planning import Beamforming
from .reconstruction import reconstruct
from .segmentation import segment
from .source import Hints

__all__ = ["Beamforming", "Hints", "open_file", "reconstruct", "segment"]
