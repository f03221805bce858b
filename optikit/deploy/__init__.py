"""The winner of a study, outside the study: as a predictor, and as an ONNX model."""
