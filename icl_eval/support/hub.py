"""Finds a model on the hub or on disk, and its exact revision, without loading it."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from icl_eval.support.errors import InputError, first_line
from icl_eval.support.files import cache_folder, content_digest, digest, stamp, write_text

CONFIG_FILES = ("adapter_config.json", "config.json")


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelSource:
    name: str
    revision: str  # The hub's commit, or a digest of a local folder's files.
    config_file: Path
    is_local: bool
    is_offline: bool = False

    @property
    def location(self) -> str:
        """For `from_pretrained`. Offline it is the cached folder, so that nothing is fetched."""
        return str(self.config_file.parent) if self.is_offline else self.name

    @property
    def pin(self) -> dict[str, Any]:
        """Arguments for `from_pretrained` that load exactly this revision."""
        return {} if self.is_local or self.is_offline else {"revision": self.revision}

    @property
    def is_adapter(self) -> bool:
        return self.config_file.name == "adapter_config.json"

    def file(self, name: str) -> Path | None:
        """One of the model's files, fetched if need be; None if it has no such file."""
        path = self.config_file.with_name(name)
        if not (self.is_local or self.is_offline or path.exists()):
            from transformers.utils.hub import cached_file

            cached_file(self.name, name, _raise_exceptions_for_missing_entries=False, **self.pin)
        return path if path.is_file() else None


def locate_model(name: str, revision: str | None = None) -> ModelSource:
    """With `revision`, exactly that one: a checkpoint's adapters fit no other."""
    source = _in_folder(name) if Path(name).is_dir() else _on_hub(name, revision)
    if revision not in (None, source.revision):
        raise InputError(f"{name} has changed since the checkpoint was trained on it. Restore it.")
    return source


@contextmanager
def quiet_loading() -> Iterator[None]:
    """Hide transformers' bars and its table of missing weights; callers act on those."""
    from transformers import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def _in_folder(name: str) -> ModelSource:
    folder = Path(name)
    config_file = next((folder / file for file in CONFIG_FILES if (folder / file).is_file()), None)
    if config_file is None:
        raise InputError(f"{name} has no config.json. Give a folder written by save_pretrained.")
    revision = files_revision(sorted(path for path in folder.iterdir() if path.is_file()))
    return ModelSource(name=name, revision=revision, config_file=config_file, is_local=True)


def files_revision(files: Sequence[Path]) -> str:
    # Weights take a while to hash, so each state of the folder is hashed once.
    memo = cache_folder("revisions") / digest([stamp(path) for path in files])
    if memo.exists():
        return memo.read_text()
    revision = digest([(path.name, content_digest(path)) for path in files])
    with suppress(OSError):
        write_text(memo, revision)
    return revision


def _on_hub(name: str, revision: str | None) -> ModelSource:
    from huggingface_hub import errors, hf_hub_download

    problems: list[Exception] = []
    for file in reversed(CONFIG_FILES):
        try:
            path = Path(hf_hub_download(name, file, revision=revision))
        except errors.GatedRepoError as error:
            raise InputError(
                f"{name} needs its licence accepted at https://huggingface.co/{name}; "
                "then run `hf auth login`."
            ) from error
        except (OSError, errors.HFValidationError, errors.EntryNotFoundError) as error:
            problems.append(error)
        else:
            # The hub's cache keeps each file under snapshots/<commit>/.
            return ModelSource(
                name=name,
                revision=path.parent.name,
                config_file=path,
                is_local=False,
                is_offline=not _hub_answers(name, file),
            )
    fix = "Check the name, the network and `hf auth login`."
    if getattr(problems[0], "errno", None) in (errno.EROFS, errno.EACCES, errno.ENOSPC):
        fix = "Set HF_HOME to a folder that can be written, and has room."
    raise InputError(
        f"Model '{name}' is not a folder and could not be fetched from the hub "
        f"({first_line(problems[0])}). {fix}"
    )


def _hub_answers(name: str, file: str) -> bool:
    """With no network, transformers would retry each optional file for half a minute."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        get_hf_file_metadata(hf_hub_url(name, file))
    except Exception:  # Its HTTP library, and so its errors, differ between versions.
        return False
    return True
