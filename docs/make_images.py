"""Writes an image of each study, and one of the quickstart's report, to docs/images.

python -m docs.make_images [STUDY|report ...]
"""

import io
import os
import sys
import tempfile
from pathlib import Path

from PIL import Image

import harness
from harness.tracking.location import StoreLocation
from harness.tracking.store import open_store
from tests.support.browser import open_browser

IMAGE_DIRECTORY = Path(__file__).parent / "images"
MAX_SIZE = 900
COLOR_COUNT = 96
# Study: (plot name, settings that select its run), or (name of a sweep's figure, None).
PLOTS = {
    "three_points": ("clusters", {}),
    "miami_clusters": ("clusters", {"dataset": "miami_compass"}),
    "miami_elbow": ("elbow-miami-kmeans", None),
    "elbow": ("elbow-blobs-kmeans", None),
    "pca": ("components", {"dataset": "wine"}),
    "overfitting": ("curves-noisy_line-polynomial", None),
    "polynomial": ("curves-quadratic-polynomial", None),
    "regularization": ("coefficients-uniform_line-lasso-alpha", None),
    "fish": ("confusion_matrix", {"algorithm": "logistic"}),
    "fish_binary": ("sigmoid", {}),
    "svm_margin": ("svm_margins", {"dataset": "margin_b"}),
    "svm_regions": ("decision_regions", {"algorithm.kernel": "rbf"}),
    "knn_boundary": ("decision_regions", {"algorithm.n_neighbors": 6}),
    "iris_forest": ("oob_curve", {}),
    "iris_tree": ("tree", {"algorithm.criterion": "gini"}),
    "recruitment_mlp": ("network_weights", {}),
    "iris_keras": ("loss_curve", {"seed": 0}),
    "gradient_descent": ("sigmoid", {"algorithm.learning_rate": 0.1}),
    "curse_of_dimensionality": ("trend-signal_in_noise-n_noise", None),
}


def render_report() -> bytes:
    html = harness.run("experiment=quickstart", quiet=True).html()
    with open_browser(1100, 860) as page:
        page.set_content(html)
        return page.screenshot()


def render_image(study: str) -> bytes:
    if study == "report":
        return render_report()
    name, settings = PLOTS[study]
    result = harness.run(f"experiment={study}", "report=false", quiet=True)
    if settings is None:
        return result.render_files()[f"{name}.png"]
    (run,) = (run for run in result.runs if settings.items() <= run.settings.items())
    with open_store(StoreLocation.find()) as store:
        return store.read_files(run.run_id, "plots")[f"{name}.png"]


def main(studies: list[str]) -> None:
    IMAGE_DIRECTORY.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as directory:
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{directory}/mlflow.db"
        for study in studies:
            image = Image.open(io.BytesIO(render_image(study))).convert("RGB")
            image.thumbnail((MAX_SIZE, MAX_SIZE), Image.Resampling.LANCZOS)
            quantized = image.quantize(
                COLOR_COUNT, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE
            )
            quantized.save(IMAGE_DIRECTORY / f"{study}.png", optimize=True)
            print(f"docs/images/{study}.png")


if __name__ == "__main__":
    main(sys.argv[1:] or [*PLOTS, "report"])
