"""Saves a fit as one .npz file: a JSON header and plain arrays. Nothing in a file is run or imported."""

import hashlib
import io
import json
import math
import os
import shutil
import uuid
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from sdrplug.fit import Fit
from sdrplug.runtime.arrays import Array
from sdrplug.storage.encoding import MissingPluginError, decode_value, encode_value, find_method_type
from sdrplug.storage.layout import check_records

FORMAT = "sdrplug"
VERSION = 2


def save_fit(fit: Fit, path: str | os.PathLike[str]) -> None:
    """Write the file whole or not at all. An existing file keeps its mode, and a symlink is followed."""
    arrays: dict[str, Array] = {}
    header = {"format": FORMAT, "version": VERSION, "method": fit.method, "fit": encode_value(fit, arrays)}
    text = json.dumps(header | {"sha256": compute_digest(header, arrays)})
    target = Path(os.path.realpath(path))
    temporary_path = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with temporary_path.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, temporary_path)
            np.savez(file, header=np.frombuffer(text.encode(), np.uint8), **arrays)  # type: ignore[arg-type]
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def load(path: str | os.PathLike[str]) -> Any:
    """Read a fit that `fit.save` wrote."""
    with open(path, "rb") as file:
        try:
            arrays = _read_arrays(file, os.fstat(file.fileno()).st_size)
            header = json.loads(arrays.pop("header").tobytes())
            recognized, version = header["format"] == FORMAT, int(header["version"])
        except Exception as error:  # zipfile, NumPy and json raise a dozen types between them
            raise ValueError(f"{path} is not a saved sdrplug fit, or is truncated or damaged.") from error
    if not recognized or version < 1:
        raise ValueError(f"{path} is not a saved sdrplug fit.")
    if version > VERSION:
        raise ValueError(f"{path} has format version {version}, newer than {VERSION}: upgrade sdrplug.")
    try:
        if header.pop("sha256") != compute_digest(header, arrays):
            raise ValueError("its checksum does not match")
        find_method_type(header["method"])
        fit = decode_value(header["fit"], arrays, version)
        if not isinstance(fit, Fit):
            raise ValueError("it holds no fit")
        check_records(fit, {})
    except MissingPluginError:
        raise
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it lacks {error}") from error
    except Exception as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    return fit


def compute_digest(header: dict[str, Any], arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _read_arrays(file: BinaryIO, size: int) -> dict[str, Array]:
    """Like `np.load`, but never allocating more than the file holds, whatever its headers claim."""
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if (
            any(member.compress_type != zipfile.ZIP_STORED for member in members)
            or sum(member.file_size for member in members) > size
        ):
            raise ValueError("members must be stored uncompressed")
        for member in members:
            stream = io.BytesIO(archive.read(member))
            np.lib.format.read_magic(stream)
            shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
            flat = np.frombuffer(stream.getbuffer(), dtype, math.prod(shape), stream.tell())
            array = flat.reshape(shape, order="F" if fortran else "C").copy(order="K")
            arrays[member.filename.removesuffix(".npy")] = array
    return arrays
