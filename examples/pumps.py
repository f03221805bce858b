"""Write the tutorial's files into the working folder: simulated vibration, and invented timings."""

from pathlib import Path

import numpy as np
import pandas as pd

TIMINGS = """\
Client,Edge,Step time (ms),Upload time (ms)
Pump 1,North hall,2,40
Pump 2,North hall,3,55
Pump 3,North hall,2,35
Pump 4,South hall,8,90
Pump 5,South hall,5,120
Pump 6,South hall,4,70
"""

rng = np.random.default_rng(0)
t = np.arange(6000)
recordings = []
for pump in range(1, 7):
    for state, pitch in {"sound": 0.0, "worn": 0.7, "loose": 1.1}.items():
        shaft, fault = np.sin(rng.uniform(0.2, 0.3) * t), 0.5 * np.sin(rng.normal(1, 0.05) * pitch * t)
        axial, radial = rng.normal([shaft + fault, shaft - fault], 0.8).round(3)
        columns = {"Time": t / 1000, "Pump": f"Pump {pump}", "Axial": axial, "Radial": radial, "State": state}
        recordings.append(pd.DataFrame(columns))
pd.concat(recordings).to_csv("pumps.csv", index=False)
Path("timings.csv").write_text(TIMINGS)
