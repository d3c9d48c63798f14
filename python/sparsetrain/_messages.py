"""The library's messages name the command's flags, and the files that a model passes through."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ._weights import MEMORY_FILES


@dataclass(frozen=True)
class Wording:
    """Puts those messages in the terms of one Python class."""

    parameter_of: Callable[[str], str]  # a flag
    stacklevel: int
    category_of: Callable[[str], type[Warning]] = lambda _: UserWarning

    def of(self, message: str) -> str:
        message = re.sub(f"{MEMORY_FILES}[0-9]+", "the model", message)
        return re.sub(r"(?<!\S)--[a-z][a-z0-9-]*", lambda flag: self.parameter_of(flag[0]), message)

    def warn_of(self, messages: list[str]) -> None:
        for message in messages:
            warnings.warn(self.of(message), self.category_of(message), stacklevel=self.stacklevel)

    @contextmanager
    def in_errors(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, RuntimeError) as error:
            if (message := self.of(str(error))) != str(error):
                error.args = (message,)
            raise
