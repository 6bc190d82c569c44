"""Take report.png, a part of a lasso's report. Needs Chromium on PATH."""

import os
import subprocess
import tempfile
from pathlib import Path

from PIL import Image
from sklearn.datasets import load_diabetes
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from marginfit import Lasso, explain

WIDTH, HEIGHT = 1040, 683
SKIP_FIRST_SECTION = "<style>.coefficients { display: none }</style>"
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    f"--disable-component-update --disable-sync --hide-scrollbars --window-size={WIDTH},1600"
)


def main() -> None:
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    model = make_pipeline(StandardScaler(), Lasso(alpha=5.0)).fit(X, y)
    with tempfile.TemporaryDirectory() as folder:
        page, shot = Path(folder, "report.html"), Path(folder, "report.png")
        page.write_text(explain(model, X, y).to_html() + SKIP_FIRST_SECTION, encoding="utf-8")
        command = ["chromium", *FLAGS.split(), f"--user-data-dir={folder}", f"--screenshot={shot}"]
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            command.append("--no-sandbox")  # Chromium refuses to start as root without it
        subprocess.run([*command, page.as_uri()], check=True, capture_output=True)
        with Image.open(shot) as image:
            top = image.convert("RGB").crop((0, 0, WIDTH, HEIGHT))
    top.quantize(128).save(Path(__file__).with_name("report.png"), optimize=True)


if __name__ == "__main__":
    main()
