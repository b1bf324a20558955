"""runtime_process.py MODEL CALLS: predicts without torch, and prints what that cost. Linux only."""

import sys
import time

import numpy as np

import tsfast.runtime


def megabytes(field):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field)) / 1024


model, calls = tsfast.runtime.load(sys.argv[1]), int(sys.argv[2])
windows = dict(np.load(sys.argv[1] + ".npz")) if calls > 1 else model.example(1)
inputs = [{name: a[i : i + 1] for name, a in windows.items()} for i in range(len(windows["x"]))]
model.predict(**inputs[0])
finished, sizes = time.time(), []
for part in (calls // 10, calls - calls // 10):
    for call in range(part):
        model.predict(**inputs[call % len(inputs)])
    sizes.append(megabytes("VmRSS"))
print(finished, megabytes("VmHWM"), sizes[1] - sizes[0])
