"""Ask and tell for a library that owns its loop: the loop runs in a thread, and the two take turns."""

import threading
import weakref
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

Question = TypeVar("Question")
Answer = TypeVar("Answer")


class _Stop(BaseException):
    """Unwinds the loop. It is no Exception, which the library might catch."""


class Handover(Generic[Question, Answer]):
    """Runs `loop(ask)`. Only one side is ever awake, so the outcome is that of a plain call."""

    def __init__(self, loop: Callable[[Callable[[Question], Answer]], object]) -> None:
        self._questions: SimpleQueue[Question | BaseException | None] = SimpleQueue()
        self._answers: SimpleQueue[Answer | _Stop] = SimpleQueue()
        self._thread = threading.Thread(
            target=_serve, args=(loop, self._questions, self._answers), daemon=True
        )
        self._stop = weakref.finalize(self, self._answers.put, _Stop())  # also if it is merely dropped

    def start(self) -> Question | None:
        """The loop's first question, or None if it has ended. What the loop raises is raised here."""
        self._thread.start()
        return self._next_question()

    def answer(self, answer: Answer) -> Question | None:
        """Answer the last question, and wait for the next."""
        self._answers.put(answer)
        return self._next_question()

    def close(self) -> None:
        self._stop()
        if self._thread.is_alive():
            self._thread.join(timeout=1)  # after Ctrl-C the loop may be busy, and stops at its next question

    def _next_question(self) -> Question | None:
        question = self._questions.get()
        if isinstance(question, BaseException):
            raise question
        return question


def _serve(loop: Callable[..., object], questions: SimpleQueue[Any], answers: SimpleQueue[Any]) -> None:
    def ask(question: object) -> object:
        questions.put(question)
        if isinstance(answer := answers.get(), _Stop):
            raise answer
        return answer

    try:
        loop(ask)
        questions.put(None)
    except BaseException as error:
        questions.put(error)
