"""gluonts_process.py JOB.json RESULT.npz: fits and runs GluonTS's DeepAR."""

import json
import logging
import sys
import time
import warnings
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import torch
from gluonts.torch.batchify import batchify
from gluonts.torch.distributions import NegativeBinomialOutput, StudentTOutput
from gluonts.torch.model.deepar import DeepAREstimator

warnings.simplefilter("ignore")
logging.disable(logging.WARNING)
job = json.loads(Path(sys.argv[1]).read_text())
torch.set_num_threads(job["threads"])
torch.manual_seed(job["seed"])
np.random.seed(job["seed"])  # noqa: NPY002  GluonTS draws its windows from this generator.
data = [
    {"start": pd.Period(start, job["freq"]), "target": np.array(values, np.float32)}
    for start, values in job["series"]
]

started = time.perf_counter()
predictor = DeepAREstimator(
    job["freq"],
    distr_output=NegativeBinomialOutput() if job["counts"] else StudentTOutput(),
    trainer_kwargs={"max_epochs": job["epochs"], "enable_progress_bar": False, "logger": False},
    **job["arguments"],
).train(data, cache_data=True)
paths = np.stack([forecast.samples.T for forecast in predictor.predict(data)])
seconds = time.perf_counter() - started

# The network's own sampling, without the transformations around it.
batch = batchify(list(predictor.input_transform(data[:32], is_train=False)))
inputs, times = [batch[name] for name in predictor.input_names], []
with torch.no_grad():
    for _ in range(job["timings"]):
        started = time.perf_counter()
        predictor.prediction_net(*inputs)
        times.append(time.perf_counter() - started)
np.savez(sys.argv[2], paths=paths, seconds=seconds, sampling=median(times or [0]))
