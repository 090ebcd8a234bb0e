"""Flows that take any path. A file's name need not be UTF-8, but what a Prefect server records must be."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from prefect import Flow

from resight.tasks.any_path import with_printable_errors

Result = TypeVar("Result")


class _AnyPathFlow(Flow[..., Result]):
    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """The record is only for show: the run gets the parameters as they were given."""
        text = json.dumps(super().serialize_parameters(parameters), ensure_ascii=False)
        return json.loads(text.encode(errors="replace"))


def any_path_flow(name: str) -> Callable[[Callable[..., Result]], Flow[..., Result]]:
    """As `prefect.flow`, with nothing persisted."""
    return lambda function: _AnyPathFlow(with_printable_errors(function), name=name, persist_result=False)
