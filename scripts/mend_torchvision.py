"""Lets PyPI's torchvision import beside a CPU-only torch. Does nothing if it imports already.

PyPI's build links its detection operators to CUDA, so they cannot load there, and the import
stops at "operator torchvision::nms does not exist". That stops timm and transformers too, which
use none of them. torchvision already skips the other operators when they are absent; this edits
the installed copy so that it skips the last two as well.
"""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path


def import_error() -> str:
    done = subprocess.run([sys.executable, "-c", "import torchvision"], capture_output=True)
    return done.stderr.decode(errors="replace") if done.returncode else ""


def main() -> None:
    error = import_error()
    if "torchvision::nms does not exist" in error:
        package = importlib.util.find_spec("torchvision")
        assert package and package.origin
        file = Path(package.origin).with_name("_meta_registrations.py")
        unguarded = r'@torch\.library\.register_fake\("torchvision::(\w+)"\)'
        mended = re.sub(unguarded, r'@register_meta("\1")', file.read_text())
        file.unlink()  # Some installers link the file to a cache that other environments share.
        file.write_text(mended)
        print(f"Mended {file}.")
        error = import_error()
    sys.exit(error or None)


if __name__ == "__main__":
    main()
