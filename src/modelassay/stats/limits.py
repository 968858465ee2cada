"""The thresholds on membership inference metrics, which the membership check and the rubric share."""

SEVERE_AUC = 0.95
MATERIAL_AUC = 0.80
DIFFICULT_AUC = 0.65

SEVERE_TPR = 0.50
HIGH_CONFIDENCE_TPR = 0.09
"""At 1% FPR and a membership prior of 0.5, this TPR gives a precision of 0.90."""
