"""The packaged Helm chart, whose default image is the release's."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from .project import CHART, ReleaseError

# The chart adds its own tag. Only the host may have a colon, for a port.
IMAGE = re.compile(r"[a-z0-9.-]+(:\d+)?(/[a-z0-9._-]+)+")
DEFAULT_IMAGE = "\n  repository: keelgate\n"


def pack(folder: Path, image: str) -> None:
    if image and not IMAGE.fullmatch(image):
        raise ReleaseError(f"the image {image!r} must be like HOST/PATH, in lower case and without a tag")
    with TemporaryDirectory() as stage:
        chart = shutil.copytree(CHART, Path(stage, CHART.name))
        if image:
            values = (chart / "values.yaml").read_text("utf-8")
            if values.count(DEFAULT_IMAGE) != 1:
                raise ReleaseError("cannot find image.repository in the chart's values.yaml")
            values = values.replace(DEFAULT_IMAGE, f"\n  repository: {json.dumps(image)}\n")
            (chart / "values.yaml").write_text(values, "utf-8")
        subprocess.run(["helm", "lint", "--quiet", "--strict", "--kube-version", "1.34.0", chart], check=True)
        subprocess.run(["helm", "package", "--destination", folder, chart], check=True)
