"""What is used unless the user says otherwise."""

TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"  # a small BERT, tuned to recognise paraphrases
AUDIO_ENCODER = "facebook/wav2vec2-base-960h"
IMAGE_ENCODER = "microsoft/resnet-50"
LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

EPOCHS = 12
