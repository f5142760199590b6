"""Lists the reports to curate: the PDFs under a folder, or the rows of a table of text."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from icl_eval.data.case import Split
from icl_eval.data.identity.patients import known_patient
from icl_eval.data.report_files import COLUMNS
from icl_eval.data.splits import stated_split
from icl_eval.data.tables import TABLE_SUFFIXES, read_table, why_no_text
from icl_eval.support.errors import InputError
from icl_eval.support.files import walk_files

TEXT_HEADINGS = (*COLUMNS["report"], "ocr", "ocr_text")
_COLUMNS = {
    **COLUMNS,
    "id": (*COLUMNS["id"], "pdf", "file", "name", "patient_filename"),
    "report": TEXT_HEADINGS,
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    id: str
    where: str  # The PDF's path within the folder, or the table's row.
    pdf: Path | None = None
    text: str = ""  # Of a table's row.
    patient: str = ""  # Empty where unknown, as are the next three.
    slide: str = ""
    hospital: str = ""
    category: str = ""
    split: Split | None = None


def find_sources(path: Path) -> list[Source]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a folder of PDFs, or a table of text.")
    if path.is_dir():
        sources = _pdfs([file for file in walk_files(path) if _is_pdf(file)], path)
    elif _is_pdf(path):
        sources = _pdfs([path], path.parent)
    elif path.suffix.lower() in (*TABLE_SUFFIXES, ".json"):
        sources = _rows(path)
    else:
        raise InputError(f"{path} is neither a PDF nor a table (.csv, .xlsx, .parquet, .jsonl).")
    if not sources:
        raise InputError(f"{path} holds no {'PDFs' if path.is_dir() else 'reports'}.")
    return sources


def _is_pdf(path: Path) -> bool:
    return path.suffix.lower() == ".pdf"


def _pdfs(files: list[Path], root: Path) -> list[Source]:
    """A PDF's id is its name. Namesakes, such as each patient's report.pdf, take their paths."""
    names = Counter(file.stem.strip() for file in files)
    sources = []
    for file in files:
        name, path = _legible(file.stem.strip()), file.relative_to(root)
        where = _legible(path.as_posix())
        sources.append(
            Source(
                id=name if names[file.stem.strip()] == 1 else where,
                where=where,
                pdf=file,
                patient=known_patient("", *reversed(path.parts)),
            )
        )
    return sources


def _legible(name: str) -> str:
    """A file's name may hold bytes that are not UTF-8, which no table can."""
    return name.encode(errors="backslashreplace").decode()


def _rows(path: Path) -> list[Source]:
    sources: dict[str, Source] = {}
    for row in read_table(path, _COLUMNS, required=("id", "report")).rows:
        name = row["id"]
        if not name:
            raise InputError(f"{row.where}: 'id' is empty. Add an id or delete the row.")
        if name in sources:
            raise InputError(
                f"{row.where}: the id '{name}' is also at {sources[name].where}. "
                "Give each report one row, with all its pages."
            )
        if isinstance(row.raw("report"), list | dict):
            raise InputError(f"{row.where}: the report of '{name}' is not one piece of text.")
        sources[name] = Source(
            id=name,
            where=path.name + row.where.removeprefix(str(path)),
            text="" if why_no_text(row["report"]) else row["report"],
            patient=known_patient(row.stated("patient"), name),
            slide=row.stated("slide"),
            hospital=row.stated("hospital"),
            category=row.stated("category"),
            split=stated_split(row),
        )
    return list(sources.values())
