"""What is known of a model without its labels."""

from fastapi import APIRouter

router = APIRouter(tags=["Models"])
