from driftline.alerting.triage import Triage as Handling

__all__ = ["Handling"]
