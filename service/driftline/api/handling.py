from driftline.api.actions import Signed

__all__ = ["Signed"]
