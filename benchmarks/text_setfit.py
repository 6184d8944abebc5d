"""taskwise beside SetFit on the same encoder and supports: `text_setfit.py [CLASSES]`.

SetFit has its default training arguments, which pair every two examples, so that its time grows with the
square of the support. Each draw therefore takes a few of banking77's classes (6 unless told), five shots of
each, and all of their test rows. Both get each class's name as one more example. A time is CPU seconds from
the encoder's name to a model that can predict.
"""

import sys
import tempfile
import time

import numpy as np
import pandas as pd
import setfit
from datasets import Dataset
from text_data import COLUMNS, DRAWS, MINILM, draw, percent, some_classes, split

import taskwise


def with_taskwise(support: pd.DataFrame, seed: int) -> taskwise.Model:
    return taskwise.adapt(MINILM, support, **COLUMNS)


def with_setfit(support: pd.DataFrame, seed: int) -> setfit.SetFitModel:
    model = setfit.SetFitModel.from_pretrained(MINILM.removeprefix("hf:"))
    labels = support["label"].drop_duplicates()
    names = pd.DataFrame({"text": labels.str.replace("_", " "), "label": labels})
    examples = Dataset.from_pandas(pd.concat([support[["text", "label"]], names]), preserve_index=False)
    with tempfile.TemporaryDirectory() as folder:
        quiet = {"save_strategy": "no", "report_to": "none", "show_progress_bar": False}
        arguments = setfit.TrainingArguments(output_dir=folder, seed=seed, **quiet)
        setfit.Trainer(model=model, args=arguments, train_dataset=examples).train()
    return model


def main(classes: int) -> None:
    train, test, rows = split("banking77", "train"), split("banking77", "test"), []
    for adapt in (with_taskwise, with_setfit):  # neither is timed on its imports
        adapt(draw(some_classes(train, 2), 2, 0), 0)
    for seed in range(DRAWS):
        support = draw(some_classes(train, classes, seed), 5, seed)
        queries = test[test["label"].isin(support["label"])]
        for name, adapt in {"taskwise": with_taskwise, "SetFit": with_setfit}.items():
            started = time.process_time()
            model = adapt(support, seed)
            seconds = time.process_time() - started
            right = np.asarray(model.predict(queries["text"].tolist())) == queries["label"]
            rows.append({"seed": seed, "method": name, "accuracy": right.mean(), "seconds": seconds})
            print(rows[-1], flush=True)
    results = pd.DataFrame(rows).pivot(index="seed", columns="method")
    accuracy, seconds = results["accuracy"], results["seconds"].mean()
    for name in accuracy:
        print(f"{name}: {percent(accuracy[name].tolist())}, {seconds[name]:.1f} CPU seconds")
    print(f"taskwise minus SetFit: {percent((accuracy['taskwise'] - accuracy['SetFit']).tolist())}")
    print(f"SetFit {setfit.__version__} takes {seconds['SetFit'] / seconds['taskwise']:.0f} times as long.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 6)
