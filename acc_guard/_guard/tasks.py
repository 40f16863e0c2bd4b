"""Defines the public ``Task``, the block that groups a guard's calls."""

from collections.abc import Callable, Mapping
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from acc_guard._guard import langchain_runs
from acc_guard._guard.core import Core
from acc_guard._healing import drivers, finish, task, threads
from acc_guard._healing.drivers import Flow, adrive
from acc_guard._healing.task import Frame, TaskState
from acc_guard._records.pattern import WHOLE_RUN

if TYPE_CHECKING:
    from acc_guard._guard.own_loops import AsyncTools, Tools


class Task:
    """Represents one user turn or job, with its one retry budget. Made by :meth:`Guard.task`."""

    def __init__(self, core: Core, state: TaskState, conversation: str | None = None) -> None:
        self._core = core
        self._state = state
        self._conversation = conversation

    @property
    def id(self) -> str:
        return self._state.id

    @property
    def objective(self) -> str:
        return self._state.objective

    def wrap(self, functions: Mapping[str, Callable[..., Any]], *, messages: list[Any] | None = None) -> "Tools":
        """Return ``call(name, arguments, id=None)``, which runs a model's call of one of these functions in this task.

        Args:
            functions: The tools, by the names that the model knows.
            messages: The loop's own list, in OpenAI's or Anthropic's format, ending with the user's message. It is only
                read, and shows the guard the user's words, the earlier turns and which calls came in one reply.

        Raises:
            ConfigError: An argument is wrong, or a function is async.
        """
        from acc_guard._guard.own_loops import Tools

        return Tools(self._core, self._frame(), functions, messages)

    def awrap(self, functions: Mapping[str, Callable[..., Any]], *, messages: list[Any] | None = None) -> "AsyncTools":
        """Return what ``wrap`` does, but with calls that are awaited. The functions may be async or not."""
        from acc_guard._guard.own_loops import AsyncTools

        return AsyncTools(self._core, self._frame(), functions, messages)

    def _frame(self) -> Frame:
        frame = Frame(self._core, self._state, task.around())
        frame.thread = self._conversation
        return frame

    def __enter__(self) -> Self:
        frame = self._frame()
        frame.is_in_graph = langchain_runs.current_config() is not None
        task.current.set(frame)
        threads.note_task(self._core, self._state)
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        drivers.drive_without_blocking(self._leave(passed=kind is None))

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await adrive(self._leave(passed=kind is None))

    def _leave(self, *, passed: bool) -> Flow[None]:
        # No token: the block may be entered by many threads at once, or left in another context.
        inside = task.current.get()
        if inside is not None and inside.tool is None and inside.task is self._state:
            task.current.set(inside.parent)
        if passed and finish.is_pass_awaited(self._core, WHOLE_RUN):
            yield from finish.note_pass(self._core, self._state, WHOLE_RUN)
