"""Routes that erase and export rows, and take a backup."""

from fastapi import APIRouter

router = APIRouter(tags=["Data"])
