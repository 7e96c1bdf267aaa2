from driftline.channels.notification import labels_text

__all__ = ["labels_text"]
