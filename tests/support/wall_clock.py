"""Which tests run against the wall clock, and so fail on a busy computer.

They are found by the names that their code uses, so that nobody has to remember to mark a new one.
A test that reaches the clock in some other way takes `@pytest.mark.realtime`.
"""

import inspect
from functools import cache
from itertools import chain
from pathlib import Path
from types import CodeType

TESTS = str(Path(__file__).parents[1])
NAMES = {
    *("sleep", "monotonic", "perf_counter", "Thread", "Timer"),  # which `wait_until` and its users lead to
    *("Bench", "make_driver"),  # emulators keep time, and drivers time out
    *("Simulator", "launch", "live_rig"),  # a run's processes
}
COMMANDS = {"demo"}


def uses_wall_clock(item):
    """Whether a test does, or one of its fixtures, or any helper in tests/ that they lead to."""
    definitions = chain.from_iterable(item._fixtureinfo.name2fixturedefs.values())
    fixtures = [definition.func for definition in definitions]
    pending, seen = [item.function, *fixtures], set()
    while pending:
        helper = inspect.unwrap(pending.pop())
        if helper in seen:
            continue
        seen.add(helper)
        if inspect.isclass(helper):
            pending += filter(_is_in_tests, [*vars(helper).values(), *helper.__bases__])
        elif _is_in_tests(helper):
            names, texts = _words(helper.__code__)
            if names & NAMES or texts & COMMANDS:
                return True
            pending += _helpers_named(names, helper.__globals__)
    return False


def _helpers_named(names, namespace):
    """The functions and classes of tests/ that these names stand for, alone or as `module.name`."""
    named = [namespace[name] for name in names & namespace.keys()]
    for module in [each for each in named if inspect.ismodule(each)]:
        named += [vars(module)[name] for name in names & vars(module).keys()]
    return [each for each in named if _is_in_tests(each)]


def _is_in_tests(thing):
    if inspect.isfunction(thing):
        return inspect.unwrap(thing).__code__.co_filename.startswith(TESTS)
    return inspect.isclass(thing) and str(getattr(inspect.getmodule(thing), "__file__", "")).startswith(TESTS)


@cache
def _words(code):
    """The names and the strings in a function, and in the functions nested in it."""
    names, texts = set(code.co_names), set()
    for constant in code.co_consts:
        if isinstance(constant, str):
            texts.add(constant)
        elif isinstance(constant, CodeType):
            inner_names, inner_texts = _words(constant)
            names |= inner_names
            texts |= inner_texts
    return names, texts
