"""The packages of the `curate` extra, asked for only by the stages that use them."""

from importlib.util import find_spec

from icl_eval.support.errors import InputError, install_line


def require(*modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(f"Curation needs {', '.join(missing)}. {install_line('curate')}")
