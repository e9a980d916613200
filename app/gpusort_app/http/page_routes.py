"""The web page, and what only it needs."""

from fastapi import APIRouter

router = APIRouter()
