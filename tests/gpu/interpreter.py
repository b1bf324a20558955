"""Halves the time of Triton's interpreter, by leaving out two things that these tests never use."""

import dataclasses
from functools import cache


@cache
def speed_up():
    from triton.runtime.interpreter import InterpretedFunction, interpreter_builder

    # The overflow checks are computed for every integer operation, but only read in debug mode.
    options = interpreter_builder.options
    interpreter_builder.options = dataclasses.replace(options, sanitize_overflow=False)
    call = InterpretedFunction.__call__

    def call_without_patching_again(self, *arguments, **named):
        """The launch has patched `triton.language` already, and our functions use nothing else."""
        if self.fn.__module__.startswith("tsfast."):
            return self.rewrite()(*arguments, **named)
        return call(self, *arguments, **named)

    InterpretedFunction.__call__ = call_without_patching_again
