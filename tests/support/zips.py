"""What a person's archiver makes of some files, or of a zip that they have unpacked."""

import io
import zipfile


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return stream.getvalue()


def zipped_again(data, folder="bug report/", method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file := io.BytesIO(), "w", method) as new:
        new.writestr(f"{folder}parts/", b"")
        new.writestr(f"{folder}.DS_Store", b"\0")
        for name in reversed(old.namelist()):
            new.writestr(folder + name, old.read(name))
        new.writestr(f"__MACOSX/{folder}._lowerlab-link.json", b"\0\5\26\7")
    return file.getvalue()
