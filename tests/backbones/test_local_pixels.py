import numpy as np
import transformers as tf
from PIL import Image

from icl_eval.backbones.local.weights import Weights

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


def test_installing_torchvision_changes_no_pixel():
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=(90, 70, 3), dtype="uint8"))
    ours = Weights.locate(SMOLVLM, trust_remote_code=False).load_processor().image_processor
    without = tf.Idefics3ImageProcessorPil.from_pretrained(SMOLVLM)
    found, expected = (p([[image]], do_image_splitting=False).pixel_values for p in (ours, without))
    np.testing.assert_array_equal(found, expected)
