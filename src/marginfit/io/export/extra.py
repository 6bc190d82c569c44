"""Entry points that can be imported without the ``onnx`` extra, and say if it is missing."""

from importlib.util import find_spec


def require(package: str) -> None:
    if find_spec(package) is None:
        raise ValueError(f"This needs the package {package}. Run: pip install 'marginfit[onnx]'")


def register_skl2onnx() -> None:
    """Let skl2onnx convert marginfit's estimators, alone or in any ``Pipeline`` that it knows.

    Call it once, before ``skl2onnx.to_onnx``. It needs ``marginfit[onnx]``.
    """
    require("skl2onnx")
    try:
        import skl2onnx  # noqa: F401
    except ImportError as error:  # as skl2onnx 1.20 does beside scikit-learn 1.10
        raise ImportError(
            f"skl2onnx cannot be imported: {error}. Upgrade it, or install an earlier "
            "scikit-learn. marginfit.export writes ONNX without it."
        ) from error
    from marginfit.io.export.onnx.converters import register

    register()
