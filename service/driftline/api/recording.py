from driftline.api.report_data import record_answers

__all__ = ["record_answers"]
