"""The study's windows: its status and commands, and the labeller."""

from .labeller import Labeller
from .window import StudyWindow

__all__ = ["Labeller", "StudyWindow"]
