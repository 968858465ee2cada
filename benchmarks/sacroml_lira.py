"""sacroml's default LiRA on the files that membership_speed.py writes. Run it in an environment with sacroml."""

import joblib
import numpy as np
from sacroml.attacks.likelihood_attack import LIRAAttack
from sacroml.attacks.target import Target

target = Target(model=joblib.load("estimator.joblib"), **np.load("encoded.npz"))
LIRAAttack(output_dir="sacroml-report").attack(target)
