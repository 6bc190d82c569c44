"""Record a release, for later ones to be tested against. From ``tests/``:

    PYTHONPATH=<the release's src> python -m compatibility.record <its version>

Never replace the records of a version that has been released.
"""

import io
import json
import pickle
import sys
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

import joblib
from compatibility import describe
from compatibility.cases import cases, has_model_file

import marginfit as mf

# joblib's pickles differ from plain ones only in how they hold arrays.
WITH_JOBLIB = ("Lasso", "SVC-sparse", "PathCV-pipeline", "TableClassifier", "table-dates-text")


def main(release):
    folder = Path(__file__).with_name("releases") / release
    folder.mkdir(parents=True)
    for part in (describe.signatures, describe.attributes, describe.flags, describe.json_keys):
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in part().items())
        (folder / f"{part.__name__}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    libraries = {name: version(name) for name in ("pandas", "scikit-learn")}
    (folder / "libraries.json").write_text(json.dumps(libraries) + "\n")
    with ZipFile(folder / "stored.zip", "w", ZIP_DEFLATED) as archive:
        for name, (value, X, _, offset) in cases().items():
            # Predicting comes first, so that whatever it keeps in the object is stored too.
            archive.writestr(f"{name}.json", json.dumps(describe.contents(value, X, offset)))
            archive.writestr(f"{name}.pickle", pickle.dumps(value))
            if name in WITH_JOBLIB:
                joblib.dump(value, dumped := io.BytesIO())
                archive.writestr(f"{name}.joblib", dumped.getvalue())
            if has_model_file(name):
                with TemporaryDirectory() as scratch:
                    mf.save(value, path := Path(scratch, "model"))
                    archive.writestr(f"{name}.mfit", path.read_bytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
