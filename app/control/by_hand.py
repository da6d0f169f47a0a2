"""Calls to a tuner or stage that a person may have to set: ask, wait for their word, and call again."""

from ...drivers.roles import HandOperated, MoveStage, OperatorTask
from .calls import Call, Role, Task


class OperatorTasks:
    """What the operator is being asked to do. There is no time limit, and HIFU is off meanwhile."""

    def __init__(self) -> None:
        self.pending: list[OperatorTask] = []
        self.moves_stage = False  # known from its first move, which homes it

    def make(self, call: Call) -> Task:
        """Make a call, with the operator's help if its driver needs that."""
        outcome = yield call
        while task := outcome.operator_task:
            yield from self._await_confirmation(task)
            yield Role[HandOperated](call.role).call(HandOperated.confirm, task)
            outcome = yield call

    def confirm(self, task: OperatorTask) -> None:
        """The operator has done this. It names the task, so a late word cannot vouch for the next one."""
        if task not in self.pending:
            raise ValueError(f"nothing is waiting for this: {task}")
        self.pending.remove(task)

    def _await_confirmation(self, task: OperatorTask) -> Task:
        self.pending.append(task)
        self.moves_stage |= isinstance(task, MoveStage)
        try:
            while task in self.pending:
                yield
        finally:  # also when the move or the imaging is ended meanwhile
            if task in self.pending:
                self.pending.remove(task)
