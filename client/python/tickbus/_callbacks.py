"""Functions that an application gives. One that only makes a coroutine or a generator would pass for having run."""

import inspect

from ._errors import InvalidError

_DEFERRING = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)


def check_function(what: str, function: object) -> None:
    if not callable(function) or any(test(function) for test in _DEFERRING):
        raise InvalidError(f"{what} must be a function, and neither an async one nor a generator")


def has_run(result: object) -> bool:
    """Finds by its result what `check_function` cannot see, as behind a lambda or a decorator."""
    if inspect.iscoroutine(result):
        result.close()
    return not (inspect.isawaitable(result) or inspect.isgenerator(result) or inspect.isasyncgen(result))
