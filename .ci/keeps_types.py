"""Checked by mypy, never run: a guarded function keeps its types."""

from collections.abc import Iterator
from typing import assert_type

from langchain_core.tools import BaseTool, tool

from acc_guard import self_heal


@self_heal
def bare(number: int) -> str:
    return str(number)


@self_heal(effect="read", fallback=bare)
async def with_options(number: int) -> str:
    return str(number)


class Client:
    @self_heal
    def rows(self) -> Iterator[int]:
        yield 1


async def check() -> None:
    assert_type(bare(1), str)
    assert_type(await with_options(1), str)
    assert_type(Client().rows(), Iterator[int])
    assert_type(self_heal(tool(bare)), BaseTool)
    bare("1")  # type: ignore[arg-type]
    self_heal(effect="readonly")  # type: ignore[call-overload]
