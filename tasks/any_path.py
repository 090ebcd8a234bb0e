"""Tasks whose errors may name any path. A file's name need not be UTF-8, but what Prefect logs must be."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from prefect import Task
from prefect.cache_policies import NO_CACHE

from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.report.text import printable

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def with_printable_errors(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @wraps(function)
    def run(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        try:
            return function(*arguments, **named)
        except UserError as error:
            if (shown := printable(str(error))) != str(error):
                raise UserError(shown) from None
            raise

    return run


def any_path_task(name: str) -> Callable[[Callable[Arguments, Result]], Task[Arguments, Result]]:
    """As `prefect.task`, with nothing cached or persisted."""
    return lambda function: Task(
        with_printable_errors(function), name=name, cache_policy=NO_CACHE, persist_result=False
    )
