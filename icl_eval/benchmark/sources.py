"""The two repositories that the benchmark comes from."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from icl_eval.benchmark.git import GitError, Snapshot, open_snapshot
from icl_eval.support.errors import InputError


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    part: str  # It names the options: --features-repo, --features-commit.
    title: str
    licence: str
    repository: str
    commit: str

    def __str__(self) -> str:
        return f"{self.repository} at {self.commit}"

    @contextmanager
    def open(self) -> Iterator[Snapshot]:
        try:
            with open_snapshot(self.repository, self.commit) as snapshot:
                yield snapshot
        except GitError as error:
            raise InputError(
                f"Cannot read {self}. Git says: {error}\nIf the network failed, run this again: it "
                f"resumes. --{self.part}-repo takes a local clone or another URL, and "
                f"--{self.part}-commit another commit, where that lacks this one."
            ) from error


FEATURES = Source(
    part="features",
    title="HIPT's slide embeddings (Mahmood Lab)",
    licence="Apache-2.0 with the Commons Clause: for non-commercial use",
    repository="https://github.com/mahmoodlab/HIPT",
    commit="c22f0ecf40fe6bba965e7c79d48808d1cf6a66c8",  # Later ones hold only Git LFS pointers.
)
REPORTS = Source(
    part="reports",
    title="PathRep-Bench's summaries of TCGA reports",
    licence="Apache-2.0",
    repository="https://github.com/rachitsaluja/PathRep-Bench",
    commit="c2034c4e903e5cfdff2cf9683901a7ab9c699d07",
)
