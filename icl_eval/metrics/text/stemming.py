"""NLTK's Porter stemmer, without the second or more that importing all of NLTK takes."""

import builtins
import runpy
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any


@cache
def porter_stemmer() -> Callable[[str], str]:
    """Runs NLTK's own file. All that it wants from the package is an abstract base class."""

    def importing(name: str, *more: Any) -> Any:
        is_base = name == "nltk.stem.api"
        return SimpleNamespace(StemmerI=object) if is_base else __import__(name, *more)

    package = find_spec("nltk")
    assert package and package.origin, "nltk is a dependency."
    file = Path(package.origin).parent / "stem" / "porter.py"
    names = runpy.run_path(str(file), {"__builtins__": vars(builtins) | {"__import__": importing}})
    stem: Callable[[str], str] = names["PorterStemmer"]().stem
    return stem
