"""Fine-tune a ResNet-18 on CIFAR-10 images. Usage: python train.py cifar10_train_4000.npz

Writes model/ into the working directory, and the images into train/CLASS/ and test/CLASS/.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from transformers import (
    AutoModelForImageClassification,
    TimmWrapperImageProcessor,
    Trainer,
    TrainingArguments,
    set_seed,
)

BASE_MODEL = "timm/resnet18.a1_in1k"
CLASSES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
RECORD_COUNT = 400

with np.load(sys.argv[1]) as archive:
    indices = np.random.default_rng(0).permutation(len(archive["y"]))[: 2 * RECORD_COUNT]
    images, labels = list(map(Image.fromarray, archive["X"][indices])), archive["y"][indices].ravel().tolist()
for index, (image, label) in enumerate(zip(images, labels, strict=True)):
    directory = Path("train" if index < RECORD_COUNT else "test", CLASSES[label])
    directory.mkdir(parents=True, exist_ok=True)
    image.save(directory / f"{index}.png")

set_seed(0)
model = AutoModelForImageClassification.from_pretrained(
    BASE_MODEL, id2label=dict(enumerate(CLASSES)), num_labels=len(CLASSES), ignore_mismatched_sizes=True
)
model.config.pretrained_cfg.update(
    input_size=[3, 32, 32], crop_pct=1.0
)  # a timm model's config holds its preprocessing
processor = TimmWrapperImageProcessor(model.config.pretrained_cfg)
pixel_values = processor(images[:RECORD_COUNT])["pixel_values"]
dataset = [{"pixel_values": pixels, "label": label} for pixels, label in zip(pixel_values, labels, strict=False)]
arguments = TrainingArguments(
    "model", num_train_epochs=4, per_device_train_batch_size=50, learning_rate=2e-3, save_strategy="no"
)
trainer = Trainer(model, arguments, train_dataset=dataset)
trainer.train()
trainer.save_model()
