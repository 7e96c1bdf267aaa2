"""The review queue."""

from fastapi import APIRouter

router = APIRouter(tags=["Review"])
