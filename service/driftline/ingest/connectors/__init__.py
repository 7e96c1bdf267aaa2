"""What model servers log, as rows of our own format: KServe's inference logger and SageMaker's data capture."""
