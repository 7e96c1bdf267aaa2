"""The route for KServe's inference logger."""

from fastapi import APIRouter

router = APIRouter(tags=["Ingest"])
