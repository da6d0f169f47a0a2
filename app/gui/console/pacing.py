"""When each part of the console is redrawn, so that none of them delays a map. No Qt here."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable

FRAME_S = 0.025  # of maps that come faster, all are measured and the newest is drawn
# The rest of the window is redrawn one part at a time, by choice just after a map.
CHORE_S = 0.04
LATE_CHORE_S = 0.07


class Pacer:
    """`chores` redraw the other parts, in turn. One that is listed twice comes round twice as often."""

    def __init__(self, draw_map: Callable[[], None], chores: Iterable[Callable[[], None]]) -> None:
        self._draw_map = draw_map
        self._chores = deque(chores)
        self._drawn_s = -math.inf
        self._chore_s = -math.inf

    def draw_what_is_due(self, *, has_new_map: bool) -> None:
        now_s = time.perf_counter()
        just_painted = self._drawn_s > self._chore_s
        if has_new_map and now_s - self._drawn_s >= FRAME_S:
            self._drawn_s = now_s
            just_painted = False
            self._draw_map()
        if now_s - self._chore_s >= (CHORE_S if just_painted else LATE_CHORE_S):
            self._chore_s = now_s
            self._chores.rotate(-1)
            self._chores[-1]()

    def draw_everything(self) -> None:
        self._draw_map()
        for chore in dict.fromkeys(self._chores):
            chore()
