"""Finding out how Parquet files make up one table, before any of them is read."""

from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from taskwise.errors import TaskwiseError, listing


def require_one_table(path: Path) -> None:
    """Refuse a file or a folder unless every file is whole and has the same columns, and some has rows."""
    import pyarrow.dataset  # which most commands do not need

    try:
        files = list(pyarrow.dataset.dataset(path, format="parquet").get_fragments())
        names = [{name for name in f.physical_schema.names if not name.startswith("__")} for f in files]
    except (OSError, pa.ArrowException) as error:
        raise TaskwiseError(f"Cannot read {path} as Parquet ({error}). Save it again.") from None
    for file, own in zip(files, names, strict=True):
        if own != names[0]:
            raise TaskwiseError(
                f"Only one of {files[0].path} and {file.path} has {listing(sorted(own ^ names[0]))}. "
                "Give all files of a folder the same columns."
            )
    if not any(file.metadata.num_rows for file in files):
        raise TaskwiseError(f"{path} has no rows. Check the files.")


def folder_columns(path: Path) -> pa.Schema:
    """The columns that subfolders such as `shop=007` hold. They are text, or Arrow would make that shop 7."""
    import pyarrow.dataset

    files = pyarrow.dataset.dataset(path, format="parquet").files
    folders = dict.fromkeys(part for file in files for part in Path(file).relative_to(path).parent.parts)
    names = dict.fromkeys(unquote(folder.partition("=")[0]) for folder in folders if "=" in folder)
    stored = pyarrow.dataset.dataset(files[0], format="parquet").schema.names
    return pa.schema([(name, pa.string()) for name in names if name not in stored])
