"""Find the files of a neural model: in the folder that TDSV_MODELS names, or on the hub."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any


def import_extra(module: str) -> Any:
    """Import a module of the `neural` extra."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"Neural models need the 'neural' extra, sklearn-tdsv[neural] ({error})."
        ) from error


def find_file(repository: str, name: str, revision: str | None = None) -> Path:
    """Return a file of a Hugging Face repository, downloading it unless TDSV_MODELS holds it.

    There it lies under ``owner/model`` or ``model``; an ONNX file may lie in the folder itself.
    """
    if folder := os.environ.get("TDSV_MODELS"):
        for inner in (repository, Path(repository).name, *[""] * name.endswith(".onnx")):
            if (path := Path(folder, inner, name)).is_file():
                return path
    hub = import_extra("huggingface_hub")
    try:
        return Path(hub.hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # The client's own errors, and those of its HTTP library.
        raise OSError(
            f"{name} of {repository} cannot be downloaded from Hugging Face "
            f"({type(error).__name__}). Check the name and the network, or put it under "
            f"{repository}/ in a folder, and name that folder in the TDSV_MODELS variable."
        ) from error
