"""pip's way into `cargo xtask` (PEP 517). As a program, `backend.py UNPACKED FOLDER` packs a wheel."""

from __future__ import annotations

import base64
import hashlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo


class UnsupportedOperation(Exception):
    """By this name, PEP 517 tells a frontend to build the wheel straight from the checkout."""


def build_sdist(sdist_directory: str, config_settings: dict[str, str] | None = None) -> str:
    raise UnsupportedOperation("Rampion's source distribution is its git repository")


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    """Builds for this machine. With `--config-settings dev=true`, the build is quick and unoptimized."""
    if not shutil.which("cargo"):
        sys.exit("Building Rampion needs Rust, and cargo is not in PATH. Install Rust, or a wheel of Rampion.")
    flags = ["--dev"] if (config_settings or {}).get("dev") == "true" else []
    with tempfile.TemporaryDirectory() as unpacked:
        if subprocess.call(["cargo", "xtask", "unpacked-wheel", "--prefix", unpacked, *flags]):
            sys.exit("Rampion did not build. The cause is above.")
        return pack(Path(unpacked), Path(wheel_directory))


def pack(unpacked: Path, folder: Path) -> str:
    """Adds the RECORD, and returns the wheel's name. A link becomes a copy."""
    (info,) = unpacked.glob("*.dist-info")
    tag = (info / "WHEEL").read_text().rpartition("Tag: ")[2].strip()
    name, record = f"{info.stem}-{tag}.whl", ""
    with ZipFile(folder / name, "w") as wheel:

        def add(path: str, data: bytes, is_executable: bool = False) -> None:
            entry = ZipInfo(path)
            entry.external_attr = (0o100755 if is_executable else 0o100644) << 16
            wheel.writestr(entry, data, ZIP_DEFLATED)

        for file in sorted(filter(Path.is_file, unpacked.rglob("*"))):
            path, data = str(file.relative_to(unpacked)), file.read_bytes()
            add(path, data, bool(file.stat().st_mode & 0o100))
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            record += f"{path},sha256={digest},{len(data)}\n"
        add(f"{info.name}/RECORD", f"{record}{info.name}/RECORD,,\n".encode())
    return name


if __name__ == "__main__":
    pack(Path(sys.argv[1]), Path(sys.argv[2]))
