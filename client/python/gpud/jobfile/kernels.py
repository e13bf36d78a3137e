"""A kernel's `file` and `include_dirs` become its code and its headers."""

import base64
import os
from typing import Any

from ..errors import InvalidError, blaming
from .headers import gather_headers, read_code
from .loading import is_path, suggest_filename

_LANGUAGES = {
    ".cu": "cuda",
    ".cuh": "cuda",
    ".ptx": "ptx",
    ".cubin": "cubin",
    ".comp": "glsl",
    ".glsl": "glsl",
    ".spv": "spirv",
}


def resolve_kernel(kernel: Any, path: str) -> Any:
    """`path` is the kernel's place in the job."""
    if not isinstance(kernel, dict) or ("file" not in kernel and "include_dirs" not in kernel):
        return kernel
    kernel = dict(kernel)
    prefix = f"{path}." if path else ""
    folder = None
    if "file" in kernel:
        with blaming(f"{prefix}file"):
            folder = _inline_file(kernel)
    include_dirs = _real_folders(kernel.pop("include_dirs", []), f"{prefix}include_dirs")
    with blaming(path):
        gather_headers(kernel, folder, include_dirs)
    return kernel


def _inline_file(kernel: dict[str, Any]) -> str:
    """Returns the file's folder."""
    if "source" in kernel or "base64" in kernel:
        raise InvalidError("give only one of `file`, `source` and `base64`")
    if not is_path(kernel["file"]):
        raise InvalidError("expected a file's path")
    suggest_filename(kernel)
    file: str = os.fspath(kernel.pop("file"))
    code = read_code(file)
    if b"\0" in code:
        kernel["base64"] = base64.b64encode(code).decode()
    else:
        kernel["source"] = code.decode(errors="replace")
    if language := _LANGUAGES.get(file[file.rfind(".") :].lower()):
        kernel.setdefault("language", language)
    return os.path.realpath(os.path.dirname(file))


def _real_folders(folders: Any, path: str) -> list[str]:
    with blaming(path):
        if not isinstance(folders, list | tuple):
            raise InvalidError("expected a list of folders")
    for index, folder in enumerate(folders):
        with blaming(f"{path}[{index}]"):
            if not is_path(folder) or not os.path.isdir(folder):
                raise InvalidError(f"cannot open the folder {folder}")
    return [os.path.realpath(folder) for folder in folders]
