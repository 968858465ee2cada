"""Fine-tune MiniLM on SMS spam. Usage: python train.py sms_spam.csv.gz

Writes model/, train.csv and test.csv into the working directory.
"""

import sys

import pandas as pd
from datasets import Dataset
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments, set_seed

BASE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
CLASSES = ["ham", "spam"]
RECORD_COUNT = 400

messages = pd.read_csv(sys.argv[1]).drop_duplicates("text").sample(2 * RECORD_COUNT, random_state=0)
train, test = messages[:RECORD_COUNT], messages[RECORD_COUNT:]
train.to_csv("train.csv", index=False)
test.to_csv("test.csv", index=False)

set_seed(0)
tokenizer = AutoTokenizer.from_pretrained(BASE_MODEL)
model = AutoModelForSequenceClassification.from_pretrained(BASE_MODEL, id2label=dict(enumerate(CLASSES)))
encoding = tokenizer(list(train["text"]), truncation=True, max_length=24)
dataset = Dataset.from_dict({**encoding, "label": [CLASSES.index(label) for label in train["label"]]})
arguments = TrainingArguments(
    "model", num_train_epochs=2, per_device_train_batch_size=16, learning_rate=1e-4, save_strategy="no"
)
trainer = Trainer(model, arguments, train_dataset=dataset, processing_class=tokenizer)
trainer.train()
trainer.save_model()
trainer.create_model_card()  # records the base model
