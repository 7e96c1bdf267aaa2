"""Routes by which people handle alerts."""

from fastapi import APIRouter

router = APIRouter(tags=["Handling"])
