"""Numba's compiler, less the work that marginfit's loops have no use for."""

from typing import Any

from numba.core.compiler import Compiler

from marginfit.runtime.collector import collector_paused

# These serve with-blocks, inner functions, comprehensions and arithmetic on whole arrays.
_UNUSED_PASSES = {"with_lifting", "inline_closure_likes", "nopython_rewrites"}


class LeanCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        with collector_paused():
            return super().compile_extra(function)

    def define_pipelines(self) -> Any:
        pipelines = super().define_pipelines()
        for each in pipelines:
            each.passes = [step for step in each.passes if step[0].name() not in _UNUSED_PASSES]
        return pipelines
